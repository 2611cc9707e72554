"""The simple models that a fit must beat, as factors without vectors."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmf.scoring.factors import Factors


def _without_vectors(factors: Factors, user_biases: Any, item_biases: Any, **changes: Any) -> Factors:
    users, items = (
        replace(side, vectors=np.zeros((len(side.ids), 1), np.float32), biases=biases)
        for side, biases in zip(factors.sides, (user_biases, item_biases), strict=True)
    )
    return replace(factors, sides=(users, items), biased=True, **changes)


def popularity(factors: Factors) -> Factors:
    """Ranks items by their number of users in the fit."""
    return _without_vectors(factors, factors.users.biases, factors.items.counts.astype(np.float32))


def biases_only(factors: Factors) -> Factors:
    """Predicts from the mean and from biases that were fitted without any vectors."""
    biases = (side.extras["baseline"][:, 0] for side in factors.sides)
    return _without_vectors(factors, *biases, mean=factors.average)
