"""Uploaded prices and signals, in immutable versions."""
