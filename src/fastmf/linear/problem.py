"""A least-squares problem, read by blocks of rows so that the matrix is never copied whole."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmf._kernels.float64 import simd
from fastmf._system.threads import thread_count
from fastmf.linear.inputs import Array, is_sparse, require_finite
from fastmf.linear.threads import parts_for

EPS = float(np.finfo(np.float64).eps)
# Rounding the Gram matrix costs ε / σ². Down to this σ, that leaves six digits for the standard errors and
# for each step of refinement.
MIN_SINGULAR_VALUE = 3e-5
SAFE_EXPONENT = 200  # Numbers within 2^±200 can be squared and summed with room to spare.
BLOCK_ENTRIES = 1 << 16
SAMPLE_ROWS = 256
DESCENT_OPERATIONS = 600  # What an entry costs in 32 digits, in the time of a matrix product's operations.


def unit_scale(lengths: Array) -> Array:
    """The powers of two that bring these lengths into [½, 1). Multiplying by them is exact."""
    return np.ldexp(1.0, -np.maximum(np.frexp(lengths)[1], -1000))


def _rescue_scale(largest: Array) -> Array:
    return np.where(np.abs(np.frexp(largest)[1]) > SAFE_EXPONENT, unit_scale(largest), 1.0)


def lengths_of(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def column_squares(A: Any) -> Array:
    """Of an array or a CSR matrix, in float64."""
    if is_sparse(A):
        return np.bincount(A.indices, A.data**2, A.shape[1])
    return np.einsum("ij,ij->j", A, A, dtype=np.float64)


def _are_safe(lengths: Array) -> bool:
    least, most = float(lengths.min(initial=1)), float(lengths.max(initial=1))
    return least > 2.0**-SAFE_EXPONENT and most < 2.0**SAFE_EXPONENT


class Problem:
    """Minimize Σᵢ wᵢ (bᵢ − dᵢ·x)² + Σⱼ penaltyⱼ xⱼ² for each column b of B.

    The rows dᵢ form the design: A, after a column of ones if there is an intercept (`first` is then 1).
    Extreme numbers are scaled by powers of two: the caller's solution is `units` × x / `target_units`.
    """

    def __init__(
        self, A: Any, B: Array, weights: Array | None, ridge: float, intercept: bool, names: tuple[str, str]
    ) -> None:
        self.A, self.names, self.sparse, self.first = A, names, is_sparse(A), int(intercept)
        self.height, self.width = A.shape[0], A.shape[1] + self.first
        self.wide = self.height < self.width
        # What rounding can add to a singular value, if the columns have length 1.
        short, long = sorted((self.height, self.width))
        self.tolerance = 4 * EPS * (short + math.sqrt(long))
        # A large factorization is then much of the work, and BLAS's own threads do it best.
        self.squarish = short >= 400 and (self.sparse or long < 16 * short)
        self.counted = None if weights is None or weights.all() else weights > 0
        self.units, self.target_units = np.ones(self.width), np.ones(B.shape[1])
        self.B, self.target_norms = B, lengths_of(B)
        if self.counted is not None or not _are_safe(self.target_norms):
            require_finite(names[1], B[:, 0] if B.shape[1] == 1 else B)
            self.B, self.target_units = self._rescued(B, 0)
        self.weight_unit, self.weights, self.roots = 1.0, weights, None
        if weights is not None:
            self.weight_unit = float(_rescue_scale(np.sqrt(weights.max())))
            self.weights = weights * self.weight_unit * self.weight_unit
            self.roots = np.sqrt(self.weights)[:, None]
        if weights is not None or self.B is not B:
            self.target_norms = lengths_of(self.weighted(self.B))
        self.ridge = ridge * self.weight_unit * self.weight_unit
        if self.ridge == math.inf:
            raise ValueError(f"ridge {ridge} is too large for float64 beside weights this small")
        self.penalty = np.r_[np.zeros(self.first), np.full(A.shape[1], self.ridge)]

    def _rescued(self, M: Any, floor: float) -> tuple[Any, Array]:
        """M with extreme columns scaled, and their units. A row of weight zero must not set a scale."""
        sparse = is_sparse(M)
        if self.counted is not None:
            M = M.multiply(self.counted[:, None]).tocsr() if sparse else M * self.counted[:, None]
        largest = abs(M).max(axis=0).toarray().ravel() if sparse else np.maximum(M.max(0), -M.min(0))
        units = _rescue_scale(np.maximum(largest.astype(np.float64), floor))
        return M if (units == 1).all() else M.multiply(units).tocsr() if sparse else M * units, units

    def check_and_rescale(self) -> bool:
        """Refuse NaN and infinity, and scale columns whose squares overflow or vanish. True if A changed."""
        A = self.A
        if _are_safe(abs(A.data) if self.sparse else lengths_of(A)):
            return False  # The usual case, in a quicker pass.
        require_finite(self.names[0], A)
        self.A, self.units[self.first :] = self._rescued(A, math.sqrt(self.ridge))
        self.penalty = self.penalty * self.units * self.units
        return self.A is not A

    def shift(self) -> Array:
        """Rough column means. The intercept makes up for any shift, and this one helps the conditioning."""
        if not self.first:
            return np.zeros(self.width)
        counted = range(self.height) if self.counted is None else np.flatnonzero(self.counted)
        sample = self.A[np.asarray(counted[:: max(1, len(counted) // SAMPLE_ROWS)])]
        means = np.asarray(sample.mean(axis=0, dtype=np.float64)).ravel()
        if self.sparse:  # Only columns that are mostly full anyway.
            means *= np.bincount(self.A.indices, minlength=len(means)) > self.height / 2
        return np.r_[0.0, means]

    def block_rows(self, least: int) -> int:
        """So many that a block stays in cache between its preparation and its use."""
        return max(least, BLOCK_ENTRIES // (self.width + self.B.shape[1]))

    def sample(self, rows: int) -> "Problem":
        """About so many evenly spaced rows, not copied, and no ridge."""
        taken = slice(None, None, self.height // rows)
        weights = None if self.weights is None else self.weights[taken]
        return Problem(self.A[taken], self.B[taken, :1], weights, 0, bool(self.first), self.names)

    def weighted(self, values: Array, rows: slice = slice(None)) -> Array:
        return values[rows] if self.roots is None else values[rows] * self.roots[rows]

    def design(self, shift: Array) -> Any:
        """√W (design − shift) as a whole; sparse if A is."""
        if not self.sparse:
            return next(self.blocks(shift, self.height))[0]

        from scipy.sparse import csr_array, hstack

        design = self.A
        if self.first:
            ones = csr_array(np.ones((self.height, 1)))
            design = hstack([ones, design - ones @ csr_array(shift[None, 1:])], format="csr")
            design.sort_indices()
        if self.roots is None:
            return design
        values = design.data * np.repeat(self.roots, np.diff(design.indptr))
        return csr_array((values, design.indices, design.indptr), design.shape)

    def column_lengths(self) -> Array:
        """Of the weighted design."""
        if self.sparse:
            return np.sqrt(column_squares(self.design(np.zeros(self.width))))
        return np.sqrt(sum(column_squares(block) for block, _ in self.blocks(None, self.block_rows(8))))

    def blocks(
        self, shift: Array | None, size: int, part: slice = slice(None)
    ) -> Iterator[tuple[Array, Array]]:
        """Dense float64 blocks of √W (design − shift) and √W B. Each is valid until the next is asked for."""
        begin, end, _ = part.indices(self.height)
        size = min(size, end - begin)
        ready = not self.first and self.roots is None and self.A.dtype == np.float64
        by_column = not self.sparse and abs(self.A.strides[0]) < abs(self.A.strides[1])
        memory = np.empty(0 if ready else size * self.width)
        for start in range(begin, end, size):
            rows = slice(start, min(start + size, end))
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
        A, b, x = self.A, self.B[:, target], np.column_stack([high, low])
        parts = parts_for(DESCENT_OPERATIONS * A.size, A.size // ((16 if self.sparse else 256) * self.width))
        shares = np.zeros((parts, self.width + 1, 2))
        n_threads = 1 if self.squarish else thread_count(None)  # BLAS's are spinning.
        if self.sparse:
            simd.sparse_descent(
                A.indptr, A.indices, A.data, b, self.weights, x, self.first, shares, n_threads
            )
        else:
            simd.dense_descent(A, b, self.weights, x, shares, n_threads)
        return shares[0, :-1, 0], shares[0, -1, 0]
