"""Policies: the interface, the strategies and agents, and how they are stored."""
