"""Uploaded prices, in immutable versions."""
