"""The scorer of `Recommender`: signals propose and describe candidates, and a network orders them."""
