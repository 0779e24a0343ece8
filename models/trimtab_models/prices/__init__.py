"""Price files, and the panel that they become."""
