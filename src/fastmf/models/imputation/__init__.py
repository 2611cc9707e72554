"""`LowRankImputer`."""
