"""Trained models, their approvals, and which one served when."""
