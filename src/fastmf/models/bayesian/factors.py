"""What `BayesianALS` learns: factors, and the priors that intervals, new rows and later fits need."""

from dataclasses import dataclass, replace

import numpy as np

from fastmf.backends.base import ITEMS, SIDES, USERS, Backend
from fastmf.backends.dense import Codes, Doubles, Floats, padded, slices
from fastmf.backends.equations import Embedding, add_neighbors
from fastmf.fitted.factors import Side
from fastmf.fitted.records import require_positive, require_shape
from fastmf.fitted.row_system import NewRows, RowSystem
from fastmf.fitted.solvable import SolvableFactors
from fastmf.fitted.units import Units
from fastmf.models.bayesian import selection_effect
from fastmf.models.bayesian.prior import Prior, center, uncenter
from fastmf.models.bayesian.variances import noise_per_coordinate
from fastmf.models.bayesian.who_rated_what import WIDTH, features_of


@dataclass(frozen=True, eq=False, kw_only=True)
class BayesianSide(Side):
    totals: Floats  # the weight of the row's entries
    basis: Floats  # its place in who rated what


@dataclass(frozen=True, eq=False, kw_only=True)
class BayesianFactors(SolvableFactors):
    users: BayesianSide
    items: BayesianSide
    priors: tuple[Prior, Prior]
    units: Units
    noise: float  # the variance of a rating of weight 1, in training units
    mean_weight: float
    inflation: float  # The vectors were solved as if the noise were this many times larger.
    tried_rank: int  # the largest that was tried, and with how many entries
    tried_entries: int
    pooling: float = 0.0  # If above 0, the last dimension is the `selection_effect`.

    @property
    def sides(self) -> tuple[BayesianSide, BayesianSide]:
        return self.users, self.items

    @property
    def trained_rank(self) -> int:
        return self.rank - bool(self.pooling)

    def trained(self, own: Side) -> Side:
        """Without the selection effect."""
        return replace(own, vectors=own.vectors[:, : self.trained_rank])

    def with_selection_effect(self, backend: Backend, item_features: Floats) -> "BayesianFactors":
        users, items = self.sides
        user_slopes, item_slopes = self.cold_slopes
        assert item_slopes is not None
        residuals = selection_effect.item_residuals(items.vectors, items.biases, item_features, item_slopes)
        found = selection_effect.estimate(users, items, residuals, backend)
        if found is None:
            return self
        effects, pooling = found
        size = 0.5 * self.units.scale**0.5  # a new item's coordinate
        users = replace(users, vectors=np.column_stack([users.vectors, (effects / size).astype(np.float32)]))
        items = replace(items, vectors=np.pad(items.vectors, [(0, 0), (0, 1)]))
        item_slopes = np.insert(item_slopes, -1, 0, axis=1)
        item_slopes[0, -2] = size
        if user_slopes is not None:
            user_slopes = np.insert(user_slopes, -1, 0, axis=1)
        return replace(
            self, users=users, items=items, cold_slopes=(user_slopes, item_slopes), pooling=pooling
        )

    def selection_coordinates(self, new: NewRows, vectors: Floats) -> Doubles:
        """For rows just solved to these `vectors`. Items have entries then, so theirs are 0."""
        if new.side == ITEMS:
            return np.zeros(len(vectors))
        items, rows, slopes = self.items, new.neighbors, self.cold_slopes[ITEMS]
        assert slopes is not None
        assert items.features is not None
        residuals = selection_effect.item_residuals(
            items.vectors[rows, :-1], items.biases[rows], items.features[rows], np.delete(slopes, -2, axis=1)
        )
        sums = add_neighbors(new.rows, residuals, False, new.n_threads)
        effects = selection_effect.summed_residuals(vectors, sums) / (new.rows.counts + self.pooling)
        return effects / slopes[0, -2]

    def comparable_vectors(self, side: int) -> Floats:
        if self.trained_rank > 1:
            return self.trained(self.sides[side]).vectors  # Having no entries does not make items alike.
        # Every cosine would be ±1. The directions of who rated what serve instead, the strong ones most:
        # a column's length is one over its singular value.
        basis = self.sides[side].basis
        squares = np.einsum("ij,ij->j", basis, basis).clip(1e-30)
        return (basis / squares / np.sqrt(1 + np.arange(len(squares)))).astype(np.float32)

    def cold_start(self, side: int, codes: Codes, features: Floats) -> None:
        super().cold_start(side, codes, features)
        slopes = self.priors[side].cold_basis_slopes
        if slopes is not None:
            self.sides[side].basis[codes] = slopes[0] + features @ slopes[1:]

    def row_system(self, new: NewRows) -> RowSystem:
        rows, neighbors, others = new.rows, new.neighbors, self.sides[1 - new.side]
        own, other = self.priors[new.side], self.priors[1 - new.side]
        fixed = self.units.entering(self.trained(others), neighbors, biased=True)
        uncenter(fixed, other.center, own.center)

        sums = add_neighbors(rows, padded(others.basis[neighbors]), False, new.n_threads)
        features = features_of(sums, rows.counts, own.typical_count)
        side_features = new.features
        if side_features is not None:
            features = padded(np.column_stack([features, side_features]))
        levels = add_neighbors(rows, other.variances.blend(others.totals[neighbors]), True, new.n_threads)
        noises = noise_per_coordinate(self.noise, self.inflation, self.trained_rank)
        equations = own.variances.equations(other.variances, noises, levels, features, own.slopes)
        equations = self.units.reading(equations, new.origin)
        return CenteredSystem(equations, fixed, self.units, self, new, features, levels)

    @property
    def noise_deviation(self) -> float:
        """Of a rating of average weight about its true value, in the data's units."""
        return float(self.units.scale * (self.noise / self.mean_weight) ** 0.5)

    def deviations(self, users: Codes, items: Codes) -> Doubles:
        """Of a new rating about each prediction: the noise, and what is unknown of the user and the item."""
        deviations = np.empty(len(users))
        for run in slices(len(users), 1 << 14):
            u, u_variances = self._moments(USERS, users[run])
            v, v_variances = self._moments(ITEMS, items[run])
            of_biases = u_variances[:, -1] + v_variances[:, -1]
            u_variances, v_variances = u_variances[:, :-1], v_variances[:, :-1]
            of_product = (u**2 * v_variances + v**2 * u_variances + u_variances * v_variances).sum(axis=1)
            deviations[run] = np.sqrt(
                self.noise_deviation**2 + self.units.scale**2 * (of_product + of_biases)
            )
        return deviations

    def _moments(self, side: int, codes: Codes) -> tuple[Doubles, Doubles]:
        """The rows' vectors and the variances of (vector, bias), in training units."""
        own, prior, known = self.sides[side], self.priors[side], codes >= 0
        vectors = own.vectors[codes, : self.trained_rank] * known[:, None] / self.units.scale**0.5
        variances = prior.variances.blend(own.totals[codes] * known) @ prior.variances.posterior
        return vectors + prior.center[:-1], variances

    def check(self, shape: tuple[int, int]) -> None:
        super().check(shape)
        require_positive(self.units.scale, self.noise, self.mean_weight, self.inflation, self.trained_rank)
        require_positive(
            self.tried_rank, self.tried_entries, self.pooling, abs(self.units.mean), or_zero=True
        )
        for side in SIDES:
            own = self.sides[side]
            require_shape(own.totals, len(own))
            require_shape(own.basis, len(own), WIDTH)
            self.priors[side].check(self.trained_rank, 0 if own.features is None else own.features.shape[1])
        item_slopes = self.cold_slopes[ITEMS]
        if self.pooling and (item_slopes is None or item_slopes[0, -2] <= 0):
            raise ValueError("the dimension of new items is out of range")


@dataclass(frozen=True, eq=False)
class CenteredSystem(RowSystem):
    """The equations know neither the centres that the model measures from, nor its selection effect."""

    model: BayesianFactors
    new: NewRows
    features: Floats
    neighbor_levels: Floats

    @property
    def centers(self) -> tuple[Doubles, Doubles]:
        return self.model.priors[self.new.side].center, self.model.priors[1 - self.new.side].center

    def as_trained(self, own: Side, codes: Codes) -> Embedding:
        rows = super().as_trained(self.model.trained(own), codes)
        uncenter(rows, *self.centers)
        return rows

    def as_fitted(self, own: Embedding, rank: int) -> tuple[Floats, Floats]:
        center(own, *self.centers)
        vectors, biases = super().as_fitted(own, self.model.trained_rank)
        if self.model.pooling:
            last = self.model.selection_coordinates(self.new, vectors)
            vectors = np.column_stack([vectors, last.astype(np.float32)])
        return vectors, biases

    def write_solution(self, new: NewRows) -> None:
        super().write_solution(new)
        own = self.model.sides[new.side]
        own.totals[new.codes] = self.neighbor_levels.sum(axis=1)
        own.basis[new.codes] = self.features @ self.model.priors[new.side].basis_slopes
