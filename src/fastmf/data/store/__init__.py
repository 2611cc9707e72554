"""Matrices on disk, for data larger than memory."""
