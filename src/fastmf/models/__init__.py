"""The factorization methods, their one fit loop, and model files."""
