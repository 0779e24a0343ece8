"""Tracks each portfolio on every new price, and takes its model off when it falls too far."""
