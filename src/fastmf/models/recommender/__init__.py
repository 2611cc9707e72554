"""`Recommender`."""
