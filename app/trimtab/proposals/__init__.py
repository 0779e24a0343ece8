"""Proposed rebalances, the decisions on them, their orders and their fills."""
