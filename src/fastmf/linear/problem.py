"""A least-squares problem, read by blocks of rows so that the matrix is never copied whole."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmf._kernels.extended import dense_descent, sparse_descent
from fastmf._system.threads import thread_count
from fastmf.linear.inputs import Array, is_sparse, require_finite

EPS = float(np.finfo(np.float64).eps)
SAFE_EXPONENT = 200  # Numbers within 2^±200 can be squared and summed with room to spare.
BLOCK_ENTRIES = 1 << 16  # A block this size stays in cache between its preparation and its use.
SAMPLE_ROWS = 256


def rank_tolerance(m: int, n: int) -> float:
    """What rounding can add to a singular value of an m × n matrix whose columns have length 1."""
    return 4 * EPS * (min(m, n) + math.sqrt(max(m, n)))


def unit_scale(lengths: Array) -> Array:
    """The powers of two that bring these lengths into [½, 1). Multiplying by them is exact."""
    return np.ldexp(1.0, -np.maximum(np.frexp(lengths)[1], -1000))


def _rescue_scale(largest: Array) -> Array:
    return np.where(np.abs(np.frexp(largest)[1]) > SAFE_EXPONENT, unit_scale(largest), 1.0)


def lengths_of(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


class Problem:
    """Minimize Σᵢ wᵢ (bᵢ − dᵢ·x)² + Σⱼ penaltyⱼ xⱼ² for each column b of B.

    The rows dᵢ form the design: A, after a column of ones if there is an intercept (`first` is then 1).
    Extreme numbers are scaled by powers of two: the caller's solution is `units` × x / `target_units`.
    """

    def __init__(
        self, A: Any, B: Array, weights: Array | None, ridge: float, intercept: bool, names: tuple[str, str]
    ) -> None:
        require_finite(names[1], B[:, 0] if B.shape[1] == 1 else B)
        if weights is not None and not weights.all():  # What a row of weight zero holds must not set a scale.
            B = B * (weights > 0)[:, None]
        self.A, self.names, self.sparse, self.first = A, names, is_sparse(A), int(intercept)
        self.height, self.width = A.shape[0], A.shape[1] + self.first
        self.wide = self.height < self.width
        self.tolerance = rank_tolerance(self.height, self.width)
        self.units = np.ones(self.width)
        self.target_units = _rescue_scale(np.maximum(B.max(axis=0), -B.min(axis=0)))
        self.B = B if (self.target_units == 1).all() else B * self.target_units
        self.weight_unit, self.roots = 1.0, None
        self.weights = np.broadcast_to(1.0, self.height)
        if weights is not None:
            self.weight_unit = float(_rescue_scale(np.sqrt(weights.max())))
            self.weights = weights * self.weight_unit * self.weight_unit
            self.roots = np.sqrt(self.weights)[:, None]
        self.ridge = ridge * self.weight_unit * self.weight_unit
        if self.ridge == math.inf:
            raise ValueError(f"ridge {ridge} is too large for float64 beside weights this small")
        self.penalty = np.r_[np.zeros(self.first), np.full(A.shape[1], self.ridge)]

    def check_and_rescale(self) -> bool:
        """Refuse NaN and infinity, and scale columns whose squares overflow or vanish. True if A changed."""
        A = self.A
        if not self.sparse and (np.abs(np.log2(lengths_of(A))) < SAFE_EXPONENT).all():
            return False  # The usual case, in a quicker pass.
        require_finite(self.names[0], A)
        if not self.weights.all():
            counted = (self.weights > 0)[:, None]
            A = self.A = A.multiply(counted).tocsr() if self.sparse else A * counted
        largest = abs(A).max(axis=0).toarray().ravel() if self.sparse else np.maximum(A.max(0), -A.min(0))
        units = _rescue_scale(np.maximum(largest.astype(np.float64), math.sqrt(self.ridge)))
        if (units == 1).all():
            return not self.weights.all()
        self.A = A.multiply(units).tocsr() if self.sparse else A * units
        self.units[self.first :] = units
        self.penalty = self.penalty * self.units * self.units
        return True

    def shift(self) -> Array:
        """Rough column means. The intercept makes up for any shift, and this one helps the conditioning."""
        if not self.first:
            return np.zeros(self.width)
        counted = np.flatnonzero(self.weights) if self.roots is not None else range(self.height)
        sample = self.A[np.asarray(counted[:: max(1, len(counted) // SAMPLE_ROWS)])]
        means = np.asarray(sample.mean(axis=0, dtype=np.float64)).ravel()
        if self.sparse:  # Only columns that are mostly full anyway.
            means *= np.bincount(self.A.indices, minlength=len(means)) > self.height / 2
        return np.r_[0.0, means]

    def weighted(self, values: Array, rows: slice = slice(None)) -> Array:
        return values[rows] if self.roots is None else values[rows] * self.roots[rows]

    def design(self, shift: Array) -> Any:
        """√W (design − shift) as a whole; sparse if A is."""
        if not self.sparse:
            return next(self.blocks(self.height, shift))[0]

        from scipy.sparse import csr_array, hstack

        design = self.A
        if self.first:
            ones = csr_array(np.ones((self.height, 1)))
            design = hstack([ones, design - ones @ csr_array(shift[None, 1:])], format="csr")
        return csr_array(design if self.roots is None else design.multiply(self.roots))

    def blocks(
        self, min_rows: int, shift: Array | None = None, part: int = 0, parts: int = 1
    ) -> Iterator[tuple[Array, Array]]:
        """Dense float64 blocks of √W (design − shift) and √W B. Each is valid until the next is asked for."""
        size = min(self.height, max(min_rows, BLOCK_ENTRIES // self.width))
        ready = not self.first and self.roots is None and self.A.dtype == np.float64
        by_column = not self.sparse and abs(self.A.strides[0]) < abs(self.A.strides[1])
        memory = np.empty(0 if ready else size * self.width)
        for start in range(part * size, self.height, parts * size):
            rows = slice(start, start + size)
            block = given = self.A[rows].toarray() if self.sparse else self.A[rows]
            if not ready:
                block = memory[: len(given) * self.width].reshape(
                    -1, self.width, order="F" if by_column else "C"
                )
                block[:, : self.first] = 1
                if self.first and shift is not None:
                    np.subtract(given, shift[1:], out=block[:, 1:])
                else:
                    block[:, self.first :] = given
                if self.roots is not None:
                    block *= self.roots[rows]
            yield block, self.weighted(self.B, rows)

    def descent(self, target: int, high: Array, low: Array) -> tuple[Array, float]:
        """DᵀWr and rᵀWr for the residual r = b − D (high + low), computed with 32 digits."""
        A, b, x = self.A, self.B[:, target], np.array([high, low])
        sums = np.zeros((self.width, 2))
        if self.sparse:
            squares = sparse_descent(A.indptr, A.indices, A.data, b, self.weights, x, self.first, sums)
        else:
            squares = dense_descent(A, b, self.weights, x, sums[:, 0], thread_count(None))
        return sums[:, 0], squares
