"""The entries dealt into a grid of blocks, for race-free SGD."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.float32 import simd
from fastmf._system.threads import useful_threads
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import Floats, Longs

ENTRY_BYTES = 10
MAX_STRIPE_USERS = 2**16
BLOCK_ENTRIES = 2**20  # Past this the grid grows, which lets more threads work and keeps a step short.
JUDGING_ENTRIES = 5000

Block = tuple[int, int]  # a stripe of users and one of items


def balanced_cuts(counts: NDArray[np.int64], n_stripes: int) -> NDArray[np.int64]:
    """Boundaries of stripes of rows with about equally many entries."""
    shares = np.arange(1, n_stripes) * (counts.sum() / n_stripes)
    return np.r_[0, np.searchsorted(np.cumsum(counts), shares), len(counts)].astype(np.int64)


@dataclass(frozen=True)
class Steps:
    """A row's step is rate / √(1 + slowing × the squared errors that it has met)."""

    rate: float
    slowing: float
    bias_share: float  # of the vector's step
    shrink: float  # λ in training units
    nonnegative: bool


class Grid:
    """Its shape follows from the data alone, so every number of threads takes the same steps."""

    def __init__(self, backend: CpuBackend, center: float, gain: float, seed: int) -> None:
        rows, item_counts, n_threads = backend.rows(USERS), backend.counts[ITEMS], backend.n_threads
        self.size = size = 16 * max(1, round((len(rows.indices) / BLOCK_ENTRIES) ** 0.5 / 8))
        self.n_threads = useful_threads(100 * len(rows.indices) // size, n_threads)
        stripes = pairwise(balanced_cuts(rows.counts, size))
        cuts = np.concatenate([np.arange(start, stop, MAX_STRIPE_USERS) for start, stop in stripes])
        self.user_cuts = np.r_[cuts, np.full(-len(cuts) % size + 1, len(rows))].astype(np.int64)
        item_stripes = np.repeat(np.arange(size, dtype=np.uint16), np.diff(balanced_cuts(item_counts, size)))

        counts = np.zeros((len(self.user_cuts) - 1, size), np.int64)
        simd.count_blocks(rows.offsets, rows.indices, self.user_cuts, item_stripes, counts, self.n_threads)
        self.starts = counts.cumsum().reshape(counts.shape) - counts
        self.stops = self.starts.copy()
        self.entries = np.empty(ENTRY_BYTES * len(rows.indices), np.uint8)
        self.weights = None if rows.weights is None else np.empty_like(rows.weights)
        simd.fill_blocks(
            rows.offsets, rows.indices, rows.values, rows.weights, self.user_cuts, item_stripes,
            self.starts, self.stops, self.entries, self.weights, center, gain,
            1 / backend.summary.mean_weight, seed, self.n_threads,
        )  # fmt: skip

    def typical_block(self) -> Block | None:
        """One with about the mean number of entries, if they are enough to judge a model by."""
        counts = self.stops - self.starts
        stripe, column = np.unravel_index(np.abs(counts - counts.mean()).argmin(), counts.shape)
        if not JUDGING_ENTRIES <= counts[stripe, column] <= 2 * counts.mean():
            return None
        return int(stripe), int(column)

    def descend(
        self,
        vectors: list[Floats],
        states: list[Floats],
        rng: np.random.Generator,
        steps: Steps,
        skipped: Block | None = None,
    ) -> float:
        """Visit every block once, a diagonal at a time, and return the squared error met on the way."""
        n_stripes = len(self.starts)
        stops = self.stops.copy()
        if skipped is not None:
            stops[skipped] = self.starts[skipped]
        stripes, error = rng.permutation(n_stripes), 0.0
        for shift in rng.permutation(n_stripes):
            diagonal = stripes[(shift + np.arange(self.size)) % n_stripes]
            error += self._descend_diagonal(diagonal, stops, vectors, states, steps)
        return error

    def descend_block(self, block: Block, vectors: list[Floats], states: list[Floats], steps: Steps) -> float:
        stops = self.starts.copy()
        stops[block] = self.stops[block]
        return self._descend_diagonal(np.full(self.size, block[0], np.int64), stops, vectors, states, steps)

    def _descend_diagonal(
        self, stripes: Longs, stops: Longs, vectors: list[Floats], states: list[Floats], steps: Steps
    ) -> float:
        errors = np.zeros(self.size)
        simd.descend_diagonal(
            self.entries, self.weights, self.user_cuts, self.starts, stops, stripes,
            vectors[USERS], vectors[ITEMS], states[USERS], states[ITEMS], errors,
            **vars(steps), n_threads=self.n_threads,
        )  # fmt: skip
        return float(errors.sum())
