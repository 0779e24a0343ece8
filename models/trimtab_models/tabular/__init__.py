"""Small decision problems as tables, and the classic ways to solve them."""
