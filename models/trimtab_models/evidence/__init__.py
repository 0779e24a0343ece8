"""Backtests, and what they show about a policy."""
