"""The hash-chained log of every change and every refusal."""
