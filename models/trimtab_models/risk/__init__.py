"""What could go wrong with a rebalance, how near its limits it comes, and why it trades."""
