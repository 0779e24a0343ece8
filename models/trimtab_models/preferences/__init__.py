"""What people prefer, learned from what they did: an officer's decisions, and an investor's trades."""
