"""What a fit asks of whoever holds the entries."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Doubles, Floats, padded, slices
from fastmf.backends.equations import Embedding, Equations, with_bias
from fastmf.data.ids.index import Ids
from fastmf.data.matrix import Matrix, Rows

USERS, ITEMS = SIDES = (0, 1)


@dataclass(frozen=True)
class Summary:
    """Weighted statistics of stored values. The summaries of parts add up."""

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
            values = rows.values[run].astype(np.float64)
            weights = None if rows.weights is None else rows.weights[run].astype(np.float64)
            weight = len(values) if weights is None else float(weights.sum())
            mean = float(values.sum() if weights is None else values @ weights) / (weight or 1)
            values -= mean
            second = values * values
            weighted = second if weights is None else second * weights
            powers = float(weighted.sum()), float(weighted @ values), float(weighted @ second)
            extremes = float(rows.values[run].min()), float(rows.values[run].max())
            weighed = len(values) if weights is None else int(np.count_nonzero(weights))
            weight_squares = weight if weights is None else float(weights @ weights)
            total += cls(len(values), weighed, weight, weight_squares, mean, *powers, *extremes)
        return total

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


class Backend(ABC):
    """The entries of one fit, wherever they live. The factors always live with the caller."""

    ids: tuple[Ids, Ids]
    origin: float  # An entry's value is this plus what is stored.
    weighted: bool
    n_threads: int

    @property
    @abstractmethod
    def summary(self) -> Summary: ...

    @property
    @abstractmethod
    def counts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The number of entries of each user and of each item."""

    @abstractmethod
    def solve(self, side: int, equations: Equations, own: Embedding, other: Embedding) -> float:
        """Half an epoch: `solve_rows` over all of one side's rows."""

    @abstractmethod
    def add_neighbors(self, side: int, vectors: Floats, weighted: bool = False) -> Floats:
        """`add_neighbors` over all of one side's rows."""

    @abstractmethod
    def sample(self, max_entries: int, seed: int) -> Matrix:
        """The whole rows of random users, about `max_entries` at most, in writable memory."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the entries, by which a checkpoint knows its data."""

    def seen(self) -> Rows | None:
        """The entries by user, if this process holds them."""
        return None

    def seen_by(self, users: Ids) -> Rows | None:
        """The entries by user, of these users at least, fetched if this process does not hold them."""
        return self.seen()

    def close(self) -> None:  # noqa: B027
        """Free what other processes hold for this fit."""

    def release(self) -> None:  # noqa: B027
        """Free what can be built again or is needed only while solving."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids[USERS]), len(self.ids[ITEMS])

    @cached_property
    def totals(self) -> Sequence[NDArray[Any]]:
        """The weight of each user's and of each item's entries."""
        if not self.weighted:
            return self.counts
        return [
            self.add_neighbors(side, padded(np.ones((self.shape[1 - side], 1))), True)[:, 0].astype(float)
            for side in SIDES
        ]

    @cached_property
    def typical_rows(self) -> list[NDArray[np.intp]]:
        """For each side, the rows of some evenly spaced entries."""
        positions = (np.arange(512) + 0.5) * self.summary.count / 512
        return [np.searchsorted(np.cumsum(counts), positions) for counts in self.counts]

    def moments(self, side: int, vectors: Floats) -> Floats:
        """The mean of (vector, 1)² over the entries, from evenly spaced ones."""
        typical: Doubles = np.square(vectors[self.typical_rows[side]]).mean(axis=0)
        return with_bias(typical, 1)
