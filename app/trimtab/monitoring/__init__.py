"""How a portfolio has done while it traded."""
