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
        return cls(
            count=len(values),
            weighed=len(values) if given_weights is None else int(np.count_nonzero(weights)),
            weight=weight,
            weight_squares=float(weights @ weights),
            mean=mean,
            squares=float(deviations**2 @ weights),
            low=float(values.min()),
            high=float(values.max()),
        )

    def __add__(self, other: "Summary") -> "Summary":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / (weight or 1)
        return Summary(
            count=self.count + other.count,
            weighed=self.weighed + other.weighed,
            weight=weight,
            weight_squares=self.weight_squares + other.weight_squares,
            mean=self.mean + share * gap,
            squares=self.squares + other.squares + self.weight * share * gap**2,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
        )

    @property
    def mean_weight(self) -> float:
        return self.weight / self.weighed
