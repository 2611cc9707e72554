"""From entries in any order to compressed rows with one entry per pair."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import merging, sparse
from fastmf._system.threads import ENTRY_WORK, useful_threads
from fastmf.data.arrays import Numbers
from fastmf.data.matrix import Rows, offsets_of, planned

DUPLICATES = (*merging.RULES, "error")


def choose_origin(low: float, high: float, rule: str) -> float:
    """What to subtract so that float32, with its 24 bits, keeps at least 14 for the values' spread."""
    if rule == "sum" or max(abs(low), abs(high)) <= 1024 * (high - low):
        return 0.0
    return 0.0 if low == high == float(np.float32(low)) else low


def pairs_ascend(rows: NDArray[np.int32], columns: NDArray[np.int32], n_threads: int | None = None) -> bool:
    """Whether the entries are sorted by row and column with no pair twice, as exports often are."""
    return merging.pairs_ascend(rows, columns, useful_threads(ENTRY_WORK * len(rows), n_threads))


def compressed(
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    values: Numbers,
    weights: NDArray[np.float32] | None,
    shape: tuple[int, int],
    origin: float,
    n_threads: int,
) -> Rows:
    """A copy of entries whose pairs ascend."""
    n = len(rows)
    new = np.full(shape[0] + 1, n, np.int64), np.empty(n, np.int32), np.empty(n, np.float32)
    merging.compress(rows, columns, values, origin, *new, useful_threads(ENTRY_WORK * n, n_threads))
    return Rows(*new, None if weights is None else weights.copy(), shape[1])


@dataclass(frozen=True, eq=False)
class Grouped:
    """Entries sorted by row, then column, then their position in the input."""

    offsets: NDArray[np.int64]
    indices: NDArray[np.int32]
    positions: NDArray[np.uint32]
    n_columns: int

    @classmethod
    def of(
        cls, rows: NDArray[np.int32], columns: NDArray[np.int32], shape: tuple[int, int], n_threads: int
    ) -> "Grouped":
        offsets, cursors = planned(rows, shape[0], n_threads)
        indices, positions = np.empty(len(rows), np.int32), np.empty(len(rows), np.uint32)
        sparse.group(rows, columns, cursors, indices, positions)
        merging.sort_rows(
            offsets, indices, positions, shape[1], useful_threads(ENTRY_WORK * len(rows), n_threads)
        )
        return cls(offsets, indices, positions, shape[1])

    def repeats(self) -> NDArray[np.bool_]:
        """Which entries are the same pair as the one before."""
        same = np.zeros(len(self.indices) + 1, bool)
        np.equal(self.indices[1:], self.indices[:-1], out=same[1:-1])
        same[self.offsets] = False
        return same[:-1]

    def merged(
        self,
        values: Numbers,
        weights: NDArray[np.float32] | None,
        times: Numbers | None,
        *,
        rule: str = "last",
        origin: float = 0.0,
        drop_zeros: bool = False,
        n_threads: int,
    ) -> Rows:
        """One entry per pair. The result takes over this object's memory."""
        new_weights = None if weights is None else np.empty(len(weights), np.float32)
        counts = np.empty(len(self.offsets) - 1, np.int64)
        merging.merge(
            self.offsets, self.indices, self.positions,
            values, weights, np.empty(0, np.int64) if times is None else times,
            0 if rule == "error" else merging.RULES.index(rule), origin, drop_zeros,
            new_weights, counts, useful_threads(ENTRY_WORK * len(values), n_threads),
        )  # fmt: skip
        offsets = offsets_of(counts)
        if offsets[-1] < len(values):
            for array in (self.indices, self.positions, new_weights):
                if array is not None:
                    sparse.copy_rows(array.view(np.int32), self.offsets[:-1], offsets, array.view(np.int32))
                    array.resize(offsets[-1], refcheck=False)
        new_values = self.positions.view(np.float32)
        if rule == "sum" and not np.isfinite([new_values.min(initial=0), new_values.max(initial=0)]).all():
            raise ValueError("the sum over a repeated pair is too large for float32")
        return Rows(offsets, self.indices, new_values, new_weights, self.n_columns)
