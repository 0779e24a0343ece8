"""Watches a portfolio while it trades: its prices, its returns and its shadow."""
