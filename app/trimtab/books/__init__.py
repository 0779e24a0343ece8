"""What changes the books apart from fills: cash, reserves, splits, renames, delistings and reconciliation."""
