"""A factorization of the Gram matrix G = DᵀWD + diag(penalty), and what can be read from it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from fastmf._kernels.condition import triangle_norm
from fastmf.linear.inputs import Array
from fastmf.linear.products import product


def smallest_singular_value(R: Array, scale: Array) -> float:
    """An estimate for R diag(scale), with R upper triangular and in Fortran order."""
    return 1 / triangle_norm(R, scale, True, np.empty(len(R))) if len(R) else 1.0


def condition_number(R: Array, scale: Array) -> float:
    scale, scratch = scale / scale.max(), np.empty(len(R))
    return triangle_norm(R, scale, False, scratch) * triangle_norm(R, scale, True, scratch)


@dataclass
class Factor:
    """A matrix F such that FFᵀ is G's inverse or, if it has none, a generalized inverse."""

    scale: Array  # Gives the design's columns a length near 1.
    smallest: float  # The least singular value kept, of the design so scaled.
    contraction: float  # A bound on the share of its error that a step of refinement leaves.

    def times(self, Y: Array) -> Array:
        raise NotImplementedError

    def transposed_times(self, Y: Array) -> Array:
        raise NotImplementedError


@dataclass
class Triangular(Factor):
    """RᵀR is G on `columns`, and the other unknowns stay zero."""

    R: Array
    columns: Array

    def times(self, Y: Array) -> Array:
        X = np.zeros((len(self.scale), Y.shape[1]))
        X[self.columns] = self._solve(Y, transpose=False)
        return X

    def transposed_times(self, Y: Array) -> Array:
        return self._solve(Y[self.columns], transpose=True)

    def _solve(self, Y: Array, transpose: bool) -> Array:
        if Y.size == 0:
            return Y
        if Y.shape[1] == 1:
            return blas.dtrsv(self.R, Y[:, 0], trans=transpose)[:, None]
        return blas.dtrsm(1.0, self.R, Y, trans_a=transpose)


@dataclass
class Explicit(Factor):
    F: Array

    def times(self, Y: Array) -> Array:
        return product(self.F, Y)

    def transposed_times(self, Y: Array) -> Array:
        return product(self.F.T, Y)
