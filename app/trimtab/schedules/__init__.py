"""Proposals that are made unasked."""
