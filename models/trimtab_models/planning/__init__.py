"""Goal-based planning: what to pay in and hold to reach a target, and what goal a record of trades implies."""
