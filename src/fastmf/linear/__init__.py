"""Dense and sparse least squares."""
