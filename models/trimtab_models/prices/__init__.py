"""Price and signal files, and the panel that they become."""
