"""Portfolios, with their versioned holdings and mandates."""
