"""The job queue. The row is the truth, and a broker message carries only its id."""
