"""`ImplicitALS`."""
