"""`fastmf serve`: a model's lists over HTTP, and a page to explore them."""
