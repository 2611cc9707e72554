"""Side features in implicit ALS: the penalty pulls a row towards a regression on them."""

import numpy as np

from fastmf.backends.base import Backend
from fastmf.backends.dense import Doubles, Floats, zeros
from fastmf.backends.equations import Embedding
from fastmf.fitted.side_features import SideFeatures
from fastmf.models.feature_regression import FeatureRegression


class PriorMean:
    """The part of one side's penalty that is ‖X − features @ slopes‖² + Σ ridge × slope²."""

    STATE = ("regression", "products", "variances")

    def __init__(self, features: SideFeatures, side: int, backend: Backend, rank: int) -> None:
        self.backend = backend
        self.n_solved = np.count_nonzero(backend.counts[side])
        n_rows = backend.shape[side]
        columns = features.beside(zeros(n_rows, 0), side, backend)
        # The constant's group is empty: useless features must change nothing.
        groups = [slice(0), *features.groups(0)]
        self.n_features = features.encoder.width
        self.regression = FeatureRegression(columns, zeros(n_rows, 1) + 1, groups, rank, backend)
        self.products, self.variances = np.zeros_like(self.regression.slopes), np.ones(rank)

    def observe(self, own: Embedding) -> None:
        """Take note of the rows as they were just solved."""
        self.products = self.regression.products(own)
        squares = self.backend.squares(own)[: len(self.variances)]
        slopes = self.regression.slopes
        residuals = squares + (slopes * (self.regression.gram @ slopes - 2 * self.products)).sum(axis=0)
        self.variances = np.maximum(residuals, 1e-3 * squares + 1e-30) / self.n_solved

    def start_from(self, own: Embedding) -> None:
        self.regression.start_from(self.regression.products(own))
        self.observe(own)

    def learn(self) -> None:
        self.regression.update(self.products, self.variances, np.ones((1, len(self.variances))))

    def transform(self, matrix: Doubles) -> None:
        """Follow X ← X @ matrix."""
        self.regression.transform(matrix, self.variances)
        self.products, self.variances = self.products @ matrix, self.variances @ matrix**2

    def penalty(self, with_rows: bool) -> float:
        """Less ‖X‖² and, unless `with_rows`, less the other term that depends on X."""
        regression, slopes = self.regression, self.regression.slopes
        ridges = zip(regression.groups, regression.ridges, strict=True)
        total = sum((ridge * slopes[group] ** 2).sum() for group, ridge in ridges)
        return float(total + (slopes * (regression.gram @ slopes - 2 * with_rows * self.products)).sum())

    def cold_slopes(self, own: Embedding) -> Floats:
        """A row without entries is the average row, plus what its features add. It has no bias."""
        average = own.vectors.sum(axis=0, dtype=np.float64)[: len(self.variances)] / self.n_solved
        slopes = np.vstack([average, self.regression.slopes[: self.n_features]])
        return np.pad(slopes, [(0, 0), (0, 1)]).astype(np.float32)
