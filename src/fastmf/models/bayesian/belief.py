"""What a variational fit believes about one side: its rows' variances, and the prior that they share."""

import numpy as np

from fastmf.backends.base import ITEMS, Backend
from fastmf.backends.dense import Doubles, Floats
from fastmf.backends.equations import Embedding
from fastmf.models.bayesian.posterior import N_LEVELS, Posterior, weight_levels
from fastmf.models.bayesian.stored import StoredBelief
from fastmf.models.bayesian.who_rated_what import CONSTANT, GROUPS, WIDTH, features_of, typical_count
from fastmf.models.fitted.side_features import SideFeatures
from fastmf.models.training.regression import FeatureRegression


class Belief:
    """Everything is over the coordinates of x = (vector, bias). The means of x stay with the training."""

    STATE = ("posterior", "regression")

    def __init__(
        self,
        side: int,
        backend: Backend,
        prior_variances: Doubles,
        sums: Floats,
        basis: Floats,
        given: SideFeatures | None,
    ) -> None:
        """`sums` and `basis` come from `singular_vectors`."""
        totals, counts, size = backend.totals[side], backend.counts[side], len(prior_variances)
        self.side, self.basis, self.given, self.typical_count = side, basis, given, typical_count(counts)
        levels = weight_levels(totals, backend.summary.mean_weight)
        self.posterior = Posterior(levels, prior_variances.copy(), np.zeros((N_LEVELS, size)))
        blend = self.posterior.blend(totals)
        # How the rows, their weight, and the neighbours of each row of the other side spread over the levels.
        self.rows_at = (counts > 0).astype(np.float32) @ blend
        self.weight_at = totals.astype(np.float32) @ blend
        self.as_neighbors = backend.add_neighbors(1 - side, blend, weighted=True)
        features, groups = features_of(sums, counts, self.typical_count), GROUPS
        if given:
            features, groups = given.beside(features, side, backend), [*GROUPS, *given.groups(WIDTH)]
        self.regression = FeatureRegression(features, blend, groups, size, backend.n_threads)

    @property
    def n_rows(self) -> float:
        """Those with entries."""
        return self.rows_at.sum()

    @property
    def summed_variances(self) -> Doubles:
        return self.rows_at @ self.posterior.variances

    @property
    def information(self) -> Doubles:
        """By level, the share of each coordinate that a row's entries decide and not its prior."""
        return 1 - self.posterior.variances / self.posterior.prior_variances

    def scatter(self, gram: Doubles, products: Doubles) -> Doubles:
        """Σ E[(x − prior mean)(x − prior mean)ᵀ], given the means' Gram matrix and `regression.products`."""
        return self.regression.residual_gram(gram, products) + np.diag(self.summed_variances)

    def divergence(self, scatter: Doubles) -> float:
        """Σ KL(posterior ‖ prior) over the rows."""
        prior = self.posterior.prior_variances
        entropy = self.rows_at @ (1 + np.log(self.posterior.variances / prior))
        return float((scatter.diagonal() / prior - entropy).sum() / 2)

    def transform(self, matrix: Doubles, prior_covariance: Doubles) -> None:
        """Follow x ← x @ matrix, and take the prior's variances from this covariance of the old x."""
        self.regression.transform(matrix, self.posterior.prior_variances)
        self.posterior.variances = self.posterior.variances @ matrix**2
        self.posterior.prior_variances = (prior_covariance @ matrix * matrix).sum(axis=0).clip(1e-8)

    def add_dimensions(self, count: int) -> None:
        """They are believed to be like the last one."""
        posterior, rank = self.posterior, len(self.posterior.prior_variances) - 1
        coordinates = [*range(rank), *[rank - 1] * count, rank]
        posterior.prior_variances = posterior.prior_variances[coordinates]
        posterior.variances = posterior.variances.take(coordinates, axis=1)
        self.regression.insert([rank] * count)

    def carry(self, old: StoredBelief, own: Embedding) -> None:
        """Go on from an earlier fit, whose rows `own` has taken over."""
        posterior, regression = self.posterior, self.regression
        posterior.prior_variances = old.prior_variances
        posterior.variances = old.posterior.blend(posterior.levels) @ old.variances
        shared = len(old.ridges) if len(old.ridges) == len(regression.ridges) else len(GROUPS)
        regression.ridges[:shared] = old.ridges[:shared]
        regression.start_from(regression.products(own))

    def widen_prior(self, gram: Doubles, own: Embedding) -> None:
        """What earlier features explained and these do not must fit in the prior, or it would be lost."""
        residuals = self.regression.residual_gram(gram, self.regression.products(own)).diagonal()
        self.posterior.prior_variances = np.maximum(self.posterior.prior_variances, residuals / self.n_rows)

    def cold_slopes(self) -> Doubles:
        """A row without entries is (1, side features) @ this.

        A described item without entries may be obscure, like the average item, or just new, like the item of
        the average rating. Counting items by the root of their weight is never far from either.
        """
        weights = np.sqrt(self.posterior.levels) if self.side == ITEMS and self.given else None
        return self.regression.cold_slopes(CONSTANT, weights)

    def basis_slopes(self, first: int = 0) -> Doubles:
        """Guesses a later row's place in who rated what from its features from `first` on."""
        some = slice(None, None, 1 + len(self.basis) // 4096)
        features = self.regression.features[some, first:]
        gram = (features.T @ features).astype(np.float64)
        return np.linalg.solve(gram + np.eye(len(gram)), features.T @ self.basis[some])

    def stored(self) -> StoredBelief:
        return StoredBelief(
            **vars(self.posterior),
            slopes=self.regression.slopes.copy(),
            ridges=self.regression.ridges.copy(),
            cold_slopes=self.cold_slopes()[:1],
            basis_slopes=self.basis_slopes(),
            typical_count=self.typical_count,
        )
