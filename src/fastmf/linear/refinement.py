"""Iterative refinement: x ← x + G⁻¹(DᵀWr − penalty × x), until the error is under x's last digit.

The factor of G only has to make each step shrink the error. How far the error falls is decided by the
residual r, which is computed from the caller's own numbers in double-double.
"""

from collections.abc import Iterator

import numpy as np

from fastmf.linear.factor import Factor
from fastmf.linear.inputs import Array
from fastmf.linear.problem import EPS, Problem, lengths_of
from fastmf.linear.products import product

MAX_STEPS = 40
ACCEPTED_ERROR = 1e-7  # Relative; of a refinement that has stopped making progress.
# Double-double costs a pass over A for each right-hand side. Many of them share one float64 pass instead,
# if the least singular value is so large that float64 leaves at most ε / 0.003², or 2e-11.
MANY_TARGETS = 3
MANY_OPERATIONS = 1e6
BENIGN_SINGULAR_VALUE = 0.003


def _residual_blocks(problem: Problem, X: Array) -> Iterator[tuple[Array, Array]]:
    for block, targets in problem.blocks(512):
        yield block, targets - product(X.T, block.T).T


def residual_norms(problem: Problem, X: Array) -> Array:
    if problem.sparse:
        return lengths_of(problem.weighted(problem.B) - problem.design(np.zeros(len(X))) @ X)
    return np.sqrt(sum(lengths_of(residuals) ** 2 for _, residuals in _residual_blocks(problem, X)))


def _float64_descent(problem: Problem, X: Array) -> tuple[Array, Array]:
    descent, squares = np.zeros_like(X), np.zeros(X.shape[1])
    for block, residuals in _residual_blocks(problem, X):
        descent += product(block.T, residuals)
        squares += lengths_of(residuals) ** 2
    return descent, squares


def refine(problem: Problem, factor: Factor, moments: Array) -> tuple[Array, Array] | None:
    """Solve G X = moments, which is DᵀWB. Return X and the residual norms, or None if that fails."""
    high = factor.times(factor.transposed_times(moments))
    low, descent = np.zeros_like(high), np.zeros_like(high)
    k, penalty, scale = high.shape[1], problem.penalty[:, None], factor.scale[:, None]
    many = k > MANY_TARGETS and k * problem.A.size > MANY_OPERATIONS and not problem.sparse
    in_float64 = many and factor.smallest > BENIGN_SINGULAR_VALUE
    target_norms = lengths_of(problem.weighted(problem.B))
    squares, previous, active = np.zeros(k), np.full(k, np.inf), np.ones(k, dtype=bool)
    for _ in range(MAX_STEPS):
        if in_float64:
            descent, squares = _float64_descent(problem, high)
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
