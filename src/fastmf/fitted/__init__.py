"""A fitted model: a `Catalog` of ids, a `Scorer` over their codes, and all that is built on the two."""
