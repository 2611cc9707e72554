"""What a fitted `BayesianALS` keeps of a side's prior, and how its rows are measured from its mean."""

from dataclasses import dataclass

import numpy as np

from fastmf._system.checks import check_choice
from fastmf.backends.dense import Doubles, Floats, padded_width
from fastmf.backends.equations import Embedding
from fastmf.fitted.records import require_positive, require_shape
from fastmf.models.bayesian.variances import N_LEVELS, Variances
from fastmf.models.bayesian.who_rated_what import GROUPS, WIDTH


@dataclass(frozen=True, eq=False)
class Prior:
    """In training units, over the coordinates of x = (vector, bias)."""

    variances: Variances
    slopes: Doubles  # of the prior mean on a row's features
    ridges: Doubles  # on the slopes, for each group of features
    center: Doubles  # the prior mean where nothing is known
    typical_count: float
    basis_slopes: Doubles  # guess a row's place in who rated what from all its features
    cold_basis_slopes: Floats | None  # the same from (1, side features), for a row without entries
    cold_variances: Doubles | None = None  # about the centre
    discount: int = 0  # see `features_of`

    def check(self, rank: int, n_features: int) -> None:
        width = padded_width(WIDTH + n_features)
        require_shape(self.variances.levels, N_LEVELS)
        require_shape(self.variances.prior, rank + 1)
        require_shape(self.variances.posterior, N_LEVELS, rank + 1)
        require_shape(self.slopes, width, rank + 1)
        require_shape(self.ridges, max(len(self.ridges), len(GROUPS) if self.discount else 2), rank + 1)
        require_shape(self.center, rank + 1)
        require_shape(self.cold_variances, rank + 1)
        require_shape(self.basis_slopes, width, WIDTH)
        require_shape(self.cold_basis_slopes, 1 + n_features, WIDTH)
        require_positive(self.typical_count)
        check_choice("discount", self.discount, (0, 1))


def center(own: Embedding, own_center: Doubles, other_center: Doubles) -> None:
    """Measure rows from the centres, in place, so that zeros stand for a row of which nothing is known.

    With u = u′ + m and v = v′ + n, u·v = u′·v′ + u′·n + v′·m + m·n: the biases take the middle terms.
    """
    vectors = own.vectors[:, : len(own_center) - 1]
    vectors -= own_center[:-1].astype(np.float32)
    own.biases += vectors @ other_center[:-1].astype(np.float32) - own_center[-1]


def uncenter(own: Embedding, own_center: Doubles, other_center: Doubles) -> None:
    """The reverse of `center`."""
    vectors = own.vectors[:, : len(own_center) - 1]
    own.biases -= vectors @ other_center[:-1].astype(np.float32) - own_center[-1]
    vectors += own_center[:-1].astype(np.float32)


def mean_of_centers(user_center: Doubles, item_center: Doubles) -> float:
    """What `center` takes from every score, and the mean must gain."""
    return float(user_center[:-1] @ item_center[:-1] + user_center[-1] + item_center[-1])
