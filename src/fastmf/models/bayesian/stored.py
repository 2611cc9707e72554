"""What a fitted `BayesianALS` keeps of its beliefs, and how its rows differ from those that it trained."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastmf.backends.dense import Doubles, padded_width
from fastmf.backends.equations import Embedding
from fastmf.data.features.encoding import FeatureEncoder
from fastmf.models.bayesian.posterior import N_LEVELS, Posterior
from fastmf.models.bayesian.who_rated_what import GROUPS, WIDTH
from fastmf.models.fitted.state import Fitted
from fastmf.models.fitted.tensor_file import checked, prefixed
from fastmf.scoring.factors import ROLES


@dataclass(frozen=True, eq=False)
class StoredBelief:
    """One side's, in training units. The first three fields are a `Posterior`."""

    levels: Doubles
    prior_variances: Doubles
    variances: Doubles
    slopes: Doubles  # of the prior mean on a row's features
    ridges: Doubles
    cold_slopes: Doubles  # one row: the prior mean where nothing is known
    basis_slopes: Doubles
    typical_count: float

    @classmethod
    def of(cls, fitted: Fitted, side: int) -> "StoredBelief":
        return cls(*(fitted.learned[f"{ROLES[side]}.{field.name}"] for field in fields(cls)))

    def learned(self, side: int) -> dict[str, Any]:
        """The reverse of `of`."""
        return prefixed(ROLES[side], vars(self))

    @property
    def posterior(self) -> Posterior:
        return Posterior(self.levels, self.prior_variances, self.variances)

    @property
    def center(self) -> Doubles:
        return self.cold_slopes[0]

    def check(self, rank: int, encoder: FeatureEncoder) -> None:
        """Raise unless the arrays, which came from a file, suit this rank and these side features."""
        size, width = rank + 1, padded_width(WIDTH + encoder.width)
        for name, shape in {
            "levels": [N_LEVELS],
            "prior_variances": [size],
            "variances": [N_LEVELS, size],
            "slopes": [width, size],
            "ridges": [len(GROUPS) + len(encoder.groups), size],
            "cold_slopes": [1, size],
            "basis_slopes": [width, WIDTH],
        }.items():
            checked(vars(self), name, np.float64, *shape)


def recenter(own: Embedding, own_center: Doubles, other_center: Doubles, undo: bool = False) -> None:
    """Measure rows from the centres, in place, so that zeros stand for a row of which nothing is known.

    With u = u′ + m and v = v′ + n, u·v = u′·v′ + u′·n + v′·m + m·n: the biases take the middle terms.
    """
    assert own.biases is not None
    vectors = own.vectors[:, : len(own_center) - 1]
    if not undo:
        vectors -= own_center[:-1].astype(np.float32)
    own.biases += (-1 if undo else 1) * (vectors @ other_center[:-1].astype(np.float32) - own_center[-1])
    if undo:
        vectors += own_center[:-1].astype(np.float32)


def mean_of_centers(user_center: Doubles, item_center: Doubles) -> float:
    """What `recenter` takes from every score, and the mean must gain."""
    return float(user_center[:-1] @ item_center[:-1] + user_center[-1] + item_center[-1])
