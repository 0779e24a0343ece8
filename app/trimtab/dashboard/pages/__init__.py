"""A module for each of the dashboard's pages, or for a list and its items."""
