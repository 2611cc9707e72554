"""The normal equations, by Cholesky: the fast method, for a matrix that is not badly conditioned."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.linalg import lapack

from fastmf._system.limits import require_memory
from fastmf._system.threads import serial_blas, thread_count
from fastmf.linear.factor import Triangular, condition_number, smallest_singular_value, triangle_spread
from fastmf.linear.inputs import Array
from fastmf.linear.problem import Problem, lengths_of, unit_scale
from fastmf.linear.products import add_gram, product
from fastmf.linear.refinement import refine
from fastmf.linear.result import LeastSquaresResult

# Rounding G costs ε / σ². Down to here that leaves six digits for the standard errors and for each step
# of refinement.
MIN_SINGULAR_VALUE = 3e-5
# BLAS keeps a narrow product on one thread, so a long, narrow matrix is shared out by rows. The number of
# parts is fixed, for the same sums on any number of threads.
NARROW_COLUMNS, NARROW_ENTRIES, NARROW_PARTS = 128, 4_000_000, 16


def factorize(G: Array) -> tuple[Array, Array, float] | None:
    """Overwrite G with R, where RᵀR = G. Also give the columns' scale and R's least singular value at it."""
    squares = G.diagonal().copy()
    if not (squares.min() > 1e-140 and squares.max() < 1e140):  # False for NaN too.
        return None
    R, failed = lapack.dpotrf(G, overwrite_a=True)
    scale = unit_scale(np.sqrt(squares))
    smallest = 0 if failed else smallest_singular_value(R, scale)
    return (R, scale, smallest) if smallest > MIN_SINGULAR_VALUE else None


def _narrow_sums(problem: Problem, shift: Array, part: int) -> tuple[Array, Array]:
    """One part's share, by NumPy's BLAS, which lets go of the GIL."""
    G, moments = np.zeros((problem.width, problem.width)), np.zeros((problem.width, problem.B.shape[1]))
    with np.errstate(all="ignore"):
        for block, targets in problem.blocks(1024, shift, part, NARROW_PARTS):
            G += block.T @ block
            moments += block.T @ targets
    return G, moments


def _normal_equations(problem: Problem, shift: Array) -> tuple[Array, Array]:
    if problem.sparse:
        design = problem.design(shift)
        return (design.T @ design).toarray(order="F"), design.T @ problem.weighted(problem.B)
    if problem.width < NARROW_COLUMNS and problem.A.size > NARROW_ENTRIES:
        with serial_blas(), ThreadPoolExecutor(thread_count(None)) as pool:
            shares = pool.map(partial(_narrow_sums, problem, shift), range(NARROW_PARTS))
            G, moments = (np.sum(terms, axis=0) for terms in zip(*shares, strict=True))
        return G.T, moments
    G = np.zeros((problem.width, problem.width), order="F")
    moments = np.zeros((problem.width, problem.B.shape[1]))
    for block, targets in problem.blocks(1024, shift):
        G = add_gram(G, block)
        moments += product(block.T, targets)
    return G, moments


def solve_cholesky(problem: Problem) -> LeastSquaresResult | None:
    n = problem.width
    require_memory(16 * n * n, f"a Gram matrix of {n:,} columns")
    shift = problem.shift()
    G, moments = _normal_equations(problem, shift)
    G[np.diag_indices(n)] += problem.penalty
    if (factored := factorize(G)) is None:
        return None
    R, scale, smallest = factored
    contraction = problem.tolerance / smallest**2
    if problem.first:  # Undo the shift. It added multiples of the first column, so only R's first row knows.
        R[0] += R[0, 0] * shift
        moments += shift[:, None] * moments[0]
        scale = unit_scale(lengths_of(R))
        smallest = smallest_singular_value(R, scale)
        contraction += problem.tolerance / smallest
    factor = Triangular(scale, smallest, contraction, R, np.arange(n))
    if smallest <= problem.tolerance or (refined := refine(problem, factor, moments)) is None:
        return None
    condition = condition_number(R, 1 / problem.units)
    return LeastSquaresResult(
        refined[0], n, refined[1], condition, "cholesky", True, lambda: triangle_spread(R, problem.penalty)
    )
