"""The equations of rows that a fitted `BayesianALS` has not seen: those of one more half epoch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastmf.backends.dense import Doubles, Floats, padded
from fastmf.backends.equations import Embedding, add_neighbors
from fastmf.backends.top import Codes
from fastmf.models.bayesian.posterior import noise_per_coordinate
from fastmf.models.bayesian.stored import StoredBelief, recenter
from fastmf.models.bayesian.taste_for_new import has_taste, last_coordinates, without_last_dimension
from fastmf.models.bayesian.who_rated_what import features_of
from fastmf.models.fitted.row_system import NewRows, RowSystem
from fastmf.models.fitted.state import Fitted
from fastmf.models.fitted.units import Units
from fastmf.scoring.factors import Side


@dataclass(frozen=True, eq=False, kw_only=True)
class CenteredSystem(RowSystem):
    """The model measures rows from `centers`, own and other; the equations do not."""

    centers: tuple[Doubles, Doubles]
    taste: Callable[[Floats], Doubles] | None  # the last coordinates, if they are no part of the equations

    def as_trained(self, own: Side, codes: Codes) -> Embedding:
        rows = super().as_trained(without_last_dimension(own) if self.taste else own, codes)
        recenter(rows, *self.centers, undo=True)
        return rows

    def as_fitted(self, own: Embedding, rank: int) -> tuple[Floats, Floats]:
        recenter(own, *self.centers)
        vectors, biases = super().as_fitted(own, rank - bool(self.taste))
        return np.c_[vectors, self.taste(vectors).astype(np.float32)] if self.taste else vectors, biases


def row_system(fitted: Fitted, new: NewRows) -> RowSystem:
    rows, learned = new.rows, fitted.learned
    own, other = StoredBelief.of(fitted, new.side), StoredBelief.of(fitted, 1 - new.side)
    units = Units(learned["training_mean"], learned["scale"])
    taste = partial(last_coordinates, fitted, new) if has_taste(fitted) else None
    fixed = units.entering(
        without_last_dimension(new.other) if taste else new.other, new.neighbors, biased=True
    )
    recenter(fixed, other.center, own.center, undo=True)

    sums = add_neighbors(rows, padded(new.other.extras["basis"][new.neighbors]), False, new.n_threads)
    features = features_of(sums, rows.counts, own.typical_count)
    if "features" in new.own.extras:
        features = padded(np.concatenate([features, new.features], axis=1))
    blend = other.posterior.blend(new.other.extras["totals"][new.neighbors, 0])
    levels = add_neighbors(rows, blend, True, new.n_threads)
    noises = noise_per_coordinate(learned["noise"], learned["caution"], len(own.prior_variances) - 1)
    equations = own.posterior.equations(other.posterior, noises, levels, features, own.slopes)
    basis = (features @ own.basis_slopes).astype(np.float32)
    return CenteredSystem(
        replace(equations, **units.reading(new.origin)),
        fixed,
        units,
        extras={"totals": levels.sum(axis=1, keepdims=True), "basis": basis},
        centers=(own.center, other.center),
        taste=taste,
    )
