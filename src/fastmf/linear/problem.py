"""The problem that every method solves: for each column b of B,

    minimize  Σᵢ wᵢ (bᵢ − dᵢ·x)² + Σⱼ penaltyⱼ xⱼ²

The rows dᵢ form the design D: the matrix A, after a column of ones if there is an intercept. It is read by
blocks of rows, so that A is never copied whole.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, hstack

from fastmf.linear.inputs import Doubles, Matrix
from fastmf.linear.products import lengths_of

EPS = float(np.finfo(np.float64).eps)
BLOCK_ENTRIES = 1 << 16
SAMPLE_ROWS = 256


@dataclass(eq=False)
class Problem:
    A: Matrix
    B: Doubles  # (rows, targets)
    weights: Doubles | None = None
    ridge: float = 0.0
    first: int = 0  # Where A's columns start in the design: 1 after an intercept.
    precision: Doubles | float = EPS  # The ε of the type in which each of A's columns came.
    column_units: Doubles | float = 1.0  # What the caller's columns were multiplied by.

    def __post_init__(self) -> None:
        self.height, self.width = self.A.shape[0], self.first + self.A.shape[1]
        self.sparse, self.wide = not isinstance(self.A, np.ndarray), self.height < self.width
        short, long = sorted((self.height, self.width))
        # A large factorization is then much of the work, and BLAS's own threads do it best.
        self.squarish = short >= 400 and (self.sparse or long < 16 * short)
        # What our arithmetic can add to a singular value, if the columns have length 1.
        self.tolerance = 4 * EPS * (short + math.sqrt(long))
        # The same by column, with the input's own rounding. The ones have least, so pivots take them first.
        self.noise = self._by_column(self.tolerance / 4, np.maximum(self.tolerance, 2 * self.precision))
        self.units = self._by_column(1.0, self.column_units)
        self.penalty = self._by_column(0.0, self.ridge) * self.units * self.units
        self.roots = None if self.weights is None else np.sqrt(self.weights)[:, None]

    def _by_column(self, of_intercept: float, of_others: Doubles | float) -> Doubles:
        return np.concatenate([np.full(self.first, of_intercept), np.full(self.A.shape[1], of_others)])

    @cached_property
    def target_norms(self) -> Doubles:
        return lengths_of(self.weighted(self.B))

    @cached_property
    def shift(self) -> Doubles:
        """Rough column means. The intercept makes up for any shift, and this one helps the conditioning."""
        if not self.first:
            return np.zeros(self.width)
        counted = range(self.height) if self.weights is None else np.flatnonzero(self.weights)
        sample = self.A[np.asarray(counted[:: max(1, len(counted) // SAMPLE_ROWS)])]
        means = np.asarray(sample.mean(axis=0, dtype=np.float64)).ravel()
        if not isinstance(self.A, np.ndarray):  # Only columns that are mostly full anyway.
            means *= np.bincount(self.A.indices, minlength=len(means)) > self.height / 2
        return self._by_column(0.0, means)

    def weighted(self, values: Doubles, rows: slice = slice(None)) -> Doubles:
        return values[rows] if self.roots is None else values[rows] * self.roots[rows]

    @cached_property
    def sparse_design(self) -> csr_array:
        return hstack([csr_array(np.ones((self.height, 1))), self.A], format="csr") if self.first else self.A

    def design(self, shifted: bool) -> Matrix:
        """√W D or √W (D − shift) as a whole; sparse if A is."""
        if not self.sparse:
            return next(self.blocks(self.height, shifted))[0]
        design = self.sparse_design
        if shifted and self.shift.any():
            design = design - csr_array(np.ones((self.height, 1))) @ csr_array(self.shift[None])
            design.sort_indices()
        if self.roots is None:
            return design
        values = design.data * np.repeat(self.roots, np.diff(design.indptr))
        return csr_array((values, design.indices, design.indptr), design.shape)

    def block_rows(self, least: int) -> int:
        """So many that a block stays in cache between its preparation and its use."""
        return max(least, BLOCK_ENTRIES // (self.width + self.B.shape[1]))

    def blocks(
        self, size: int, shifted: bool, part: slice = slice(None)
    ) -> Iterator[tuple[Doubles, Doubles]]:
        """Dense float64 blocks of that design and of √W B. Each is valid until the next is asked for."""
        A, (begin, end, _) = self.A, part.indices(self.height)
        ready = not self.first and self.roots is None and A.dtype == np.float64
        memory = np.empty(0 if ready else min(size, end - begin) * self.width)
        for start in range(begin, end, size):
            rows = slice(start, min(start + size, end))
            block = given = A[rows] if isinstance(A, np.ndarray) else A[rows].toarray()
            if not ready:
                order: Literal["C", "F"] = "F" if abs(given.strides[0]) < abs(given.strides[1]) else "C"
                block = memory[: len(given) * self.width].reshape(-1, self.width, order=order)
                block[:, : self.first] = 1
                if self.first and shifted:
                    np.subtract(given, self.shift[1:], out=block[:, 1:])
                else:
                    block[:, self.first :] = given
                if self.roots is not None:
                    block *= self.roots[rows]
            yield np.asarray(block, np.float64), self.weighted(self.B, rows)
