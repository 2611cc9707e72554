"""`BayesianALS`."""
