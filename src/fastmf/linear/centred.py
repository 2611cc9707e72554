"""The weighted matrix with the intercept eliminated, for the methods that only multiply by it."""

import numpy as np

from fastmf.linear.inputs import Array
from fastmf.linear.problem import Problem
from fastmf.linear.products import product


class Centred:
    """C = (I − uuᵀ) √W A, where u is √w at length 1 if there is an intercept, and zero if not.

    Minimizing over the intercept projects u out of the residual. The projection is applied to vectors,
    so a sparse matrix stays sparse.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.shift = problem, problem.shift()
        design = problem.design(self.shift)
        self.matrix = design[:, 1:] if problem.first else design
        self.roots = np.sqrt(problem.weights)
        self.u = problem.first * self.roots / np.linalg.norm(self.roots)
        self.targets = self.project(problem.weighted(problem.B))

    def project(self, R: Array) -> Array:
        return R - np.multiply.outer(self.u, np.einsum("i,i...", self.u, R)) if self.problem.first else R

    def times(self, X: Array) -> Array:
        return self.project(product(self.matrix, X))

    def transposed_times(self, R: Array) -> Array:
        return product(self.matrix.T, self.project(R))

    def with_intercept(self, X: Array) -> Array:
        if not self.problem.first:
            return X
        residuals = self.problem.weighted(self.problem.B) - product(self.matrix, X)
        mean = self.u @ residuals / (self.u @ self.roots)
        return np.r_[[mean - self.shift[1:] @ X], X]
