"""The rules of trading: terms, mandates, the simulator, orders and checks."""
