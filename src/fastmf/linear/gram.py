"""The Gram matrix G = DᵀWD and the moments DᵀWB, of the design less its shift."""

from itertools import pairwise

import numpy as np

from fastmf._kernels.float64 import simd
from fastmf._system.limits import require_memory
from fastmf._system.threads import parts_for, thread_count
from fastmf.linear.inputs import Doubles
from fastmf.linear.problem import Problem
from fastmf.linear.products import add_gram, csr_arrays, product, summed

NARROW_COLUMNS = 128  # With the targets. Up to here our own product is quicker than BLAS's.
BLOCK_ROWS = 2048
PANEL_COLUMNS = 64


def gram(problem: Problem) -> tuple[Doubles, Doubles]:
    """G is in Fortran order, and only its upper triangle counts."""
    m, n, k = problem.height, problem.width, problem.B.shape[1]
    require_memory(24 * n * n, f"a Gram matrix of {n:,} by {n:,}")
    if problem.sparse:
        D = problem.design(shifted=True)
        pairs = D.size**2 // m
        shares = np.zeros((parts_for(64 * pairs, min(pairs // (16 * n * n), 16)), n, n))
        simd.sparse_gram(csr_arrays(D), shares, thread_count(None))
        lower = shares[0] if len(shares) == 1 else shares.sum(axis=0)
        return lower.T, D.T @ problem.weighted(problem.B)
    if n + k <= NARROW_COLUMNS and k <= n:
        span = n + k + -(n + k) % simd.SPAN_STEP
        shares = np.zeros((parts_for(32 * m * span**2, m // (16 * span)), span, span))
        strips = np.zeros((min(len(shares), thread_count(None)), simd.STRIP_ROWS * span))
        shift = np.concatenate([problem.shift, np.zeros(span - n)])
        simd.dense_gram(problem.A, problem.B, problem.roots, problem.first, shift, shares, strips)
        sums = shares.sum(axis=0)
        return np.asfortranarray(sums[:n, :n]), sums[:n, n : n + k]
    if not problem.squarish:
        return gram_in_parts(problem)
    G, moments = np.zeros((n, n), order="F"), np.zeros((n, k))
    for block, targets in problem.blocks(BLOCK_ROWS, shifted=True):
        G = add_gram(G, block)
        moments += product(block.T, targets)
    return G, moments


def gram_in_parts(problem: Problem, triangle: Doubles | None = None) -> tuple[Doubles, Doubles]:
    """The same or, given an upper triangle, that of the design times it."""
    m, n, k = problem.height, problem.width, problem.B.shape[1]
    size = problem.block_rows(min(8 * n, BLOCK_ROWS))
    edges = np.linspace(0, n, 2 + min(n // PANEL_COLUMNS, 5), dtype=int)

    def share(rows: slice) -> Doubles:
        sums, memory = np.zeros((n + k, n)), np.empty((size, n), order="F")
        for block, targets in problem.blocks(size, shifted=True, part=rows):
            if triangle is not None:  # NumPy has no triangular product; panels leave out most of the zeros.
                given, block = block, memory[: len(block)]
                for left, right in pairwise(edges):
                    np.matmul(given[:, :right], triangle[:right, left:right], out=block[:, left:right])
            sums[:n] += block.T @ block
            sums[n:] += targets.T @ block
        return sums

    most_parts = max(m // (8 * n), min(m // n, 4))
    sums = summed(share, m, parts_for(m * n * (n + k), most_parts))
    return sums[:n].T, sums[n:].T
