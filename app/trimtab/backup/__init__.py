"""Backups of the database and the keys, which either engine can restore."""
