"""Held-out metrics, cross-validation and the report."""
