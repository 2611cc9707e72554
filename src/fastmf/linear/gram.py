"""G = DᵀWD and the moments DᵀWB, each by the quickest product for its shape."""

from itertools import pairwise

import numpy as np

from fastmf._kernels import normal
from fastmf._system.threads import thread_count
from fastmf.linear.inputs import Array
from fastmf.linear.problem import Problem
from fastmf.linear.products import add_gram, product
from fastmf.linear.threads import parts_for, summed

NARROW_COLUMNS = 128  # With the targets. Up to here our own product is quicker than BLAS's.
BLOCK_ROWS = 2048
PANEL_COLUMNS = 64


def gram(problem: Problem, shift: Array) -> tuple[Array, Array]:
    """Of the design less `shift`. G is in Fortran order, and only its upper triangle counts."""
    n, k = problem.width, problem.B.shape[1]
    if problem.sparse:
        return _sparse(problem, shift)
    if n + k <= NARROW_COLUMNS and k <= n:
        return _narrow(problem, shift)
    if not problem.squarish:
        return gram_in_parts(problem, shift)
    G, moments = np.zeros((n, n), order="F"), np.zeros((n, k))
    for block, targets in problem.blocks(shift, BLOCK_ROWS):
        G = add_gram(G, block)
        moments += product(block.T, targets)
    return G, moments


def gram_in_parts(problem: Problem, shift: Array, triangle: Array | None = None) -> tuple[Array, Array]:
    """The same or, given an upper triangle, that of the design times it."""
    m, n, k = problem.height, problem.width, problem.B.shape[1]
    size = problem.block_rows(min(8 * n, BLOCK_ROWS))
    edges = np.linspace(0, n, 2 + min(n // PANEL_COLUMNS, 5), dtype=int)

    def share(rows: slice) -> Array:
        sums, turned = np.zeros((n + k, n)), np.empty((n, 0 if triangle is None else size)).T
        for block, targets in problem.blocks(shift, size, rows):
            if triangle is not None:  # NumPy has no triangular product; panels leave out most of the zeros.
                for left, right in pairwise(edges):
                    np.matmul(
                        block[:, :right], triangle[:right, left:right], out=turned[: len(block), left:right]
                    )
                block = turned[: len(block)]
            sums[:n] += block.T @ block
            sums[n:] += targets.T @ block
        return sums

    sums = summed(share, m, parts_for(m * n * (n + k), max(m // (8 * n), min(m // n, 4))))
    return sums[:n].T, sums[n:].T


def _narrow(problem: Problem, shift: Array) -> tuple[Array, Array]:
    n, k = problem.width, problem.B.shape[1]
    span = n + k + -(n + k) % normal.SPAN_STEP
    parts = parts_for(32 * problem.height * span**2, problem.height // (16 * span))
    shares, padded_shift = np.zeros((parts, span, span)), np.zeros(span)
    strips = np.zeros((min(parts, thread_count(None)), normal.STRIP_ROWS * span))
    padded_shift[:n] = shift
    normal.dense_gram(problem.A, problem.B, problem.weights, problem.first, padded_shift, shares, strips)
    sums = shares.sum(axis=0)
    return np.asfortranarray(sums[:n, :n]), sums[:n, n : n + k]


def _sparse(problem: Problem, shift: Array) -> tuple[Array, Array]:
    D, n = problem.design(shift), problem.width
    pairs = D.nnz**2 // problem.height
    shares = np.zeros((parts_for(64 * pairs, min(pairs // (16 * n * n), 16)), n, n))
    normal.sparse_gram(D.indptr, D.indices, D.data, shares, thread_count(None))
    G = shares[0] if len(shares) == 1 else shares.sum(axis=0)
    return G.T, D.T @ problem.weighted(problem.B)
