"""Weighted statistics of the stored values, in one pass and in parts that add up."""

import math
from dataclasses import dataclass

import numpy as np

from fastmf.backends.dense import Floats, slices
from fastmf.data.matrix import Rows


@dataclass(frozen=True)
class Summary:
    count: int = 0
    weighed: int = 0  # entries whose weight is not 0
    weight: float = 0.0
    weight_squares: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # Σ w (value − mean)²
    cubes: float = 0.0
    fourths: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, rows: Rows) -> "Summary":
        total = cls()
        for run in slices(len(rows.values), 1 << 16):
            total += cls._of_part(rows.values[run], None if rows.weights is None else rows.weights[run])
        return total

    @classmethod
    def _of_part(cls, values: Floats, given_weights: Floats | None) -> "Summary":
        weights = np.ones(len(values)) if given_weights is None else given_weights.astype(np.float64)
        weight = float(weights.sum())
        deviations = values.astype(np.float64)
        mean = float(deviations @ weights) / (weight or 1)
        deviations -= mean
        squares = deviations * deviations
        weighted = squares if given_weights is None else squares * weights
        return cls(
            count=len(values),
            weighed=len(values) if given_weights is None else int(np.count_nonzero(weights)),
            weight=weight,
            weight_squares=float(weights @ weights),
            mean=mean,
            squares=float(weighted.sum()),
            cubes=float(weighted @ deviations),
            fourths=float(weighted @ squares),
            low=float(values.min()),
            high=float(values.max()),
        )

    def __add__(self, other: "Summary") -> "Summary":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / (weight or 1)
        mean = self.mean + share * gap
        squares, cubes, fourths = map(sum, zip(self._about(mean), other._about(mean), strict=True))
        return Summary(
            self.count + other.count,
            self.weighed + other.weighed,
            weight,
            self.weight_squares + other.weight_squares,
            mean,
            squares,
            cubes,
            fourths,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    def _about(self, center: float) -> tuple[float, float, float]:
        """The three sums of powers, measured from `center`."""
        gap = self.mean - center
        return (
            self.squares + self.weight * gap**2,
            self.cubes + 3 * gap * self.squares + self.weight * gap**3,
            self.fourths + 4 * gap * self.cubes + 6 * gap**2 * self.squares + self.weight * gap**4,
        )

    @property
    def kurtosis(self) -> float:
        return self.fourths * self.weight / self.squares**2 if self.squares else 0.0

    @property
    def unevenness(self) -> float:
        """1 for equal weights; otherwise how many times fewer entries of equal weight would say as much."""
        return self.weighed * self.weight_squares / self.weight**2

    @property
    def mean_weight(self) -> float:
        return self.weight / self.weighed
