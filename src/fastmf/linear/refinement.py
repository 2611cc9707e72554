"""Iterative refinement: x ← x + G⁻¹(DᵀWr − penalty × x), until the error is under x's last digit.

The factor of G only has to make each step shrink the error. How far the error falls is decided by the
residual r, which is computed from the caller's own numbers in double-double.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmf.linear.factor import Factor
from fastmf.linear.inputs import Array
from fastmf.linear.problem import BLOCK_ENTRIES, EPS, Problem, lengths_of
from fastmf.linear.result import spread
from fastmf.linear.threads import parts_for, summed

MAX_STEPS = 40
ACCEPTED_ERROR = 1e-7  # Relative; of a refinement that has stopped making progress.
# Double-double costs a pass over A for each right-hand side. Many of them share one float64 pass instead,
# if the least singular value is so large that float64 leaves at most ε / 0.003², or 2e-11.
MANY_TARGETS, MANY_OPERATIONS, BENIGN_SINGULAR_VALUE = 3, 1e6, 0.003
# After QR they do so at any condition, and are as accurate as from LAPACK, if refining costs many QRs.
DEAR_OPERATIONS = 3e7


def float64_descent(problem: Problem, X: Array, homogeneous: bool = False) -> tuple[Array, Array]:
    """DᵀWr and rᵀWr for each column r of B − DX or, if `homogeneous`, of −DX."""
    (n, k), m = X.shape, problem.height
    size = max(256, BLOCK_ENTRIES // (k if problem.sparse else n + k))
    design = problem.design(np.zeros(n)) if problem.sparse else None

    def blocks(part: slice) -> Iterator[tuple[Any, Array]]:
        if design is None:
            return problem.blocks(None, size, part)
        runs = (slice(start, min(start + size, part.stop)) for start in range(part.start, part.stop, size))
        return ((design[rows], problem.weighted(problem.B, rows)) for rows in runs)

    def share(part: slice) -> Array:
        sums = np.zeros((n + 1, k))
        for block, targets in blocks(part):
            excess = block @ X
            if not homogeneous:
                excess -= targets
            sums[:n] -= block.T @ excess
            sums[n] += np.einsum("ij,ij->j", excess, excess)
        return sums

    sums = summed(share, m, parts_for(2 * problem.A.size * (k + 16), m // size))
    return sums[:n], sums[n]


def spread_of(problem: Problem, F: Array) -> tuple[Array, float]:
    def fitted_squares(X: Array) -> Array:
        return float64_descent(problem, X, homogeneous=True)[1]

    return spread(F, problem.penalty, fitted_squares, problem.column_lengths)


def refine(
    problem: Problem, factor: Factor, high: Array, backward_stable: bool = False
) -> tuple[Array, Array] | None:
    """The solution and its residual norms from a first solution `high`, or None if that fails."""
    low, descent = np.zeros_like(high), np.zeros_like(high)
    (n, k), penalty, scale = high.shape, problem.penalty[:, None], factor.scale[:, None]
    operations, target_norms = k * problem.A.size, problem.target_norms
    many = k > MANY_TARGETS and operations > MANY_OPERATIONS and not problem.sparse
    dear = backward_stable and k > MANY_TARGETS + n // 25 and operations > DEAR_OPERATIONS
    in_float64 = dear or (many and factor.smallest > BENIGN_SINGULAR_VALUE)
    squares, previous, active = np.zeros(k), np.full(k, np.inf), np.ones(k, dtype=bool)
    for _ in range(MAX_STEPS):
        if in_float64:
            descent, squares = float64_descent(problem, high)
        else:
            for target in np.flatnonzero(active).tolist():
                descent[:, target], squares[target] = problem.descent(target, high[:, target], low[:, target])
        whitened = factor.transposed_times((descent - penalty * high) * active)
        step, progress = factor.times(whitened), lengths_of(whitened)
        # The step lowers the objective by progress², and the penalty's share of that is known.
        squares -= progress**2 + (penalty * step * (2 * high + step)).sum(axis=0)
        total = high + (step + low)
        high, low = total, (high - total) + step + low

        sizes = np.abs(high / scale)
        largest = sizes.max(axis=0) + EPS * target_norms
        error = progress / factor.smallest  # Bounds the error that this step set out to remove.
        done = in_float64 | (
            error * factor.contraction <= EPS * np.maximum(sizes.min(axis=0), 1e-8 * largest)
        )
        stalled = ~done & ~(progress < previous / 2)
        if not (lengths_of(step / scale) <= ACCEPTED_ERROR * (largest + target_norms))[stalled].all():
            return None
        previous, active = progress, active & ~done & ~stalled
        if not active.any():
            return high, np.sqrt(np.maximum(squares, 0))
    return None
