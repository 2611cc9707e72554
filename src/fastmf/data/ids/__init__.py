"""Raw ids, and the codes that stand for them."""
