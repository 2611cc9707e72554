"""The weighted matrix with the intercept eliminated, for the methods that only multiply by it:

    C = (I − uuᵀ) √W A

Here u is √w at length 1 if there is an intercept, and zero if not: minimizing over the intercept projects u
out of the residual. The projection is applied to vectors, so a sparse matrix stays sparse.
"""

import numpy as np

from fastmf.linear.inputs import Doubles
from fastmf.linear.problem import Problem
from fastmf.linear.products import product


class Centred:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        design = problem.design(shifted=True)
        self.matrix = design[:, 1:] if problem.first else design
        self.roots = np.ones(problem.height) if problem.roots is None else problem.roots[:, 0]
        self.length = np.sqrt(np.square(self.roots).sum())
        self.u = problem.first * self.roots / self.length
        self.targets = self.project(problem.weighted(problem.B))
        # What centring leaves of a column below this is its rounding error.
        self.noise = (problem.noise * abs(problem.shift))[problem.first :] * self.length

    def project(self, R: Doubles) -> Doubles:
        return R - np.multiply.outer(self.u, np.einsum("i,i...", self.u, R)) if self.problem.first else R

    def times(self, X: Doubles) -> Doubles:
        return self.project(product(self.matrix, X))

    def transposed_times(self, R: Doubles) -> Doubles:
        return product(self.matrix.T, self.project(R))

    def with_intercept(self, X: Doubles) -> Doubles:
        if not self.problem.first:
            return X
        residuals = self.problem.weighted(self.problem.B) - product(self.matrix, X)
        return np.vstack([self.u @ residuals / self.length - self.problem.shift[1:] @ X, X])
