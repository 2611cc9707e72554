"""From a variational fit's state to a model."""

from dataclasses import replace

import numpy as np

from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Doubles
from fastmf.backends.equations import Embedding
from fastmf.models.bayesian.belief import Belief
from fastmf.models.bayesian.stored import mean_of_centers, recenter
from fastmf.models.bayesian.who_rated_what import CONSTANT
from fastmf.models.fitted.state import Fitted
from fastmf.models.training.base import Training


def with_beliefs(training: Training, beliefs: list[Belief], sides: list[Embedding]) -> Fitted:
    """The model of `sides`, which this uses up, with all that intervals, fold-in and later fits need."""
    learned, scale, stored = training.learned(), training.units.scale, [belief.stored() for belief in beliefs]
    for side, belief in enumerate(beliefs):
        recenter(sides[side], stored[side].center, stored[1 - side].center)
        learned |= stored[side].learned(side)
        if belief.given:
            rows = _as_fitted(belief.cold_slopes(), stored[1 - side].center, scale)
            learned |= belief.given.learned(side, rows=rows, basis=belief.basis_slopes(CONSTANT))
    factors = training.factors(sides, training.units)
    for own, totals, belief in zip(factors.sides, training.backend.totals, beliefs, strict=True):
        own.extras.update(totals=totals.astype(np.float32)[:, None], basis=belief.basis)
    mean = factors.mean + scale * mean_of_centers(stored[USERS].center, stored[ITEMS].center)
    return Fitted(replace(factors, mean=mean), learned)


def _as_fitted(cold_slopes: Doubles, other_center: Doubles, scale: float) -> Doubles:
    """The slopes for rows after `recenter`, which takes away the constant's, and in the data's units."""
    vectors, biases = cold_slopes[1:, :-1], cold_slopes[1:, -1]
    slopes = np.c_[vectors * scale**0.5, (biases + vectors @ other_center[:-1]) * scale]
    return np.pad(slopes, [(1, 0), (0, 0)])
