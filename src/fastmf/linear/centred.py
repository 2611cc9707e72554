"""The weighted matrix with the intercept eliminated, for the methods that only multiply by it."""

from functools import cached_property

import numpy as np

from fastmf._kernels.products import sparse_sweep
from fastmf._system.threads import thread_count
from fastmf.linear.inputs import Array
from fastmf.linear.problem import Problem, lengths_of
from fastmf.linear.products import product
from fastmf.linear.threads import parts_for


class Centred:
    """C = (I − uuᵀ) √W A, where u is √w at length 1 if there is an intercept, and zero if not.

    Minimizing over the intercept projects u out of the residual. The projection is applied to vectors,
    so a sparse matrix stays sparse.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.shift = problem, problem.shift()
        design = problem.design(self.shift)
        self.matrix = design[:, 1:] if problem.first else design
        if problem.sparse and max(design.nnz, *design.shape) < 2**31:  # A quarter less to read in each step.
            self.matrix.indices, self.matrix.indptr = (
                a.astype(np.int32, copy=False) for a in (self.matrix.indices, self.matrix.indptr)
            )
        self.roots = np.ones(problem.height) if problem.roots is None else problem.roots[:, 0]
        self.u = problem.first * self.roots / np.sqrt(np.square(self.roots).sum())
        self.targets = self.project(problem.weighted(problem.B))

    def project(self, R: Array) -> Array:
        return R - np.multiply.outer(self.u, np.einsum("i,i...", self.u, R)) if self.problem.first else R

    def times(self, X: Array) -> Array:
        return self.project(product(self.matrix, X))

    def transposed_times(self, R: Array) -> Array:
        return product(self.matrix.T, self.project(R))

    def sweep(self, residual: Array, image: Array, step: float, direction: Array) -> tuple[Array, Array]:
        """In place, residual −= step × image and then image = C direction.

        Gives the two vectors' sums of squares, and Cᵀ times each as the rows of a matrix.
        """
        if not self.problem.sparse:
            residual -= step * image
            image[:] = self.times(direction)
            pair = np.array([residual, image]).T
            return lengths_of(pair) ** 2, self.transposed_times(pair).T
        A, first = self.matrix, self.problem.first
        shares = np.zeros((parts_for(1024 * A.nnz, A.nnz // (32 * A.shape[1])), 2 + A.shape[1], 2))
        along_u = np.einsum("i,i->", self._turned_u, direction) if first else 0
        vectors = self.u, residual, image, step, direction, along_u
        sparse_sweep(A.indptr, A.indices, A.data, *vectors, shares, thread_count(None))
        sums = (shares[0] if len(shares) == 1 else shares.sum(axis=0)).T
        return sums[:, 0], sums[:, 2:] - np.outer(sums[:, 1], self._turned_u) if first else sums[:, 2:]

    @cached_property
    def _turned_u(self) -> Array:
        return self.matrix.T @ self.u

    def with_intercept(self, X: Array) -> Array:
        if not self.problem.first:
            return X
        residuals = self.problem.weighted(self.problem.B) - product(self.matrix, X)
        mean = self.u @ residuals / (self.u @ self.roots)
        return np.r_[[mean - self.shift[1:] @ X], X]
