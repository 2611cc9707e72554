"""Iterative refinement, until the error is under x's last digit:

    x ← x + (RᵀR)⁻¹ (DᵀWr − penalty × x)        r = b − Dx

R only has to make each step shrink the error. How far the error falls is decided by the residual r, which is
computed from the caller's own numbers in double-double.
"""

import numpy as np
from scipy.sparse import csr_array

from fastmf._kernels.float64 import simd
from fastmf._system.threads import parts_for, thread_count
from fastmf.linear.factor import Factor
from fastmf.linear.inputs import Doubles
from fastmf.linear.problem import BLOCK_ENTRIES, EPS, Problem
from fastmf.linear.products import csr_arrays, lengths_of, summed

MAX_STEPS = 40
ACCEPTED_ERROR = 1e-7  # Relative; of a refinement that has stopped making progress.
ENTRY_OPERATIONS = 600  # What an entry costs in double-double, in the time of a matrix product's operations.
# Double-double costs a pass over A for each right-hand side. Many of them share one float64 pass instead,
# if the least singular value is so large that float64 leaves at most ε / 0.003², or 2e-11.
MANY_TARGETS, MANY_OPERATIONS, BENIGN_SINGULAR_VALUE = 3, 1e6, 0.003
# After QR they do so at any condition, and are as accurate as from LAPACK, if refining costs many QRs.
DEAR_OPERATIONS = 3e7


def descent(problem: Problem, b: Doubles | None, high: Doubles, low: Doubles) -> tuple[Doubles, float]:
    """DᵀWr and rᵀWr for r = b − D (high + low), in double-double. No b stands for zero."""
    A, x = problem.A, np.column_stack([high, low])
    least_rows = 16 if problem.sparse else 256
    parts = parts_for(ENTRY_OPERATIONS * A.size, A.size // (least_rows * problem.width))
    shares = np.zeros((parts, problem.width + 1, 2))
    n_threads = 1 if problem.squarish else thread_count(None)  # BLAS's are spinning.
    if isinstance(A, np.ndarray):
        simd.dense_descent(A, b, problem.weights, x, shares, n_threads)
    else:
        simd.sparse_descent(csr_arrays(problem.sparse_design), b, problem.weights, x, shares, n_threads)
    return shares[0, :-1, 0], shares[0, -1, 0]


def float64_descent(problem: Problem, X: Doubles, homogeneous: bool = False) -> tuple[Doubles, Doubles]:
    """DᵀWr and rᵀWr for each column r of B − DX or, if `homogeneous`, of −DX."""
    (n, k), m = X.shape, problem.height
    size = max(256, BLOCK_ENTRIES // (k if problem.sparse else n + k))
    design: csr_array = problem.design(shifted=False) if problem.sparse else None

    def share(part: slice) -> Doubles:
        sums, blocks = np.zeros((n + 1, k)), problem.blocks(size, shifted=False, part=part)
        if problem.sparse:
            runs = (
                slice(start, min(start + size, part.stop)) for start in range(part.start, part.stop, size)
            )
            blocks = ((design[rows], problem.weighted(problem.B, rows)) for rows in runs)
        for block, targets in blocks:
            excess = block @ X
            if not homogeneous:
                excess -= targets
            sums[:n] -= block.T @ excess
            sums[n] += np.einsum("ij,ij->j", excess, excess)
        return sums

    sums = summed(share, m, parts_for(2 * problem.A.size * (k + 16), m // size))
    return sums[:n], sums[n]


def refine(problem: Problem, factor: Factor, high: Doubles, method: str) -> tuple[Doubles, Doubles] | None:
    """The solution and its residual norms from a first solution `high`, or None if that fails."""
    (n, k), penalty, scale = high.shape, problem.penalty[:, None], factor.scale[:, None]
    many = k > MANY_TARGETS and k * problem.A.size > MANY_OPERATIONS and not problem.sparse
    dear = k > MANY_TARGETS + n // 25 and k * problem.A.size > DEAR_OPERATIONS
    backward_stable = method == "qr" and factor.rank == n
    in_float64 = (dear and backward_stable) or (many and factor.smallest > BENIGN_SINGULAR_VALUE)
    contraction = factor.gram_error + problem.tolerance / factor.smallest  # The error that a step leaves.
    low, slopes, squares = np.zeros_like(high), np.zeros_like(high), np.zeros(k)
    previous, active = np.full(k, np.inf), np.ones(k, dtype=bool)
    for _ in range(MAX_STEPS):
        if in_float64:
            slopes, squares = float64_descent(problem, high)
        else:
            for j in np.flatnonzero(active).tolist():
                slopes[:, j], squares[j] = descent(problem, problem.B[:, j], high[:, j], low[:, j])
        whitened = factor.solve_transposed((slopes - penalty * high) * active)
        step, progress = factor.solve(whitened), lengths_of(whitened)
        # The step lowers the objective by progress², and the penalty's share of that is known.
        squares -= progress**2 + (penalty * step * (2 * high + step)).sum(axis=0)
        total = high + (step + low)
        high, low = total, (high - total) + step + low

        sizes = np.abs(high / scale)
        largest = sizes.max(axis=0) + EPS * problem.target_norms
        last_digit = EPS * np.maximum(sizes.min(axis=0), 1e-8 * largest)
        done = in_float64 | (progress / factor.smallest * contraction <= last_digit)
        stalled = ~done & ~(progress < previous / 2)
        acceptable = lengths_of(step / scale) <= ACCEPTED_ERROR * (largest + problem.target_norms)
        if (stalled & ~acceptable).any():
            return None
        previous, active = progress, active & ~done & ~stalled
        if not active.any():
            return high, np.sqrt(np.maximum(squares, 0))
    return None
