"""Finds past trades, and packs the record of a decision."""
