"""Tells people and programs what needs them."""
