"""A triangular factor R of G = DᵀWD + diag(penalty), and what can be read from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from fastmf.linear.inputs import Doubles, Indices
from fastmf.linear.scaling import unit_scale

POWER_STEPS = 3


def _norm(R: Doubles, scale: Doubles, inverse: bool) -> float:
    """‖M‖₂ or ‖M⁻¹‖₂ for M = R diag(scale), from below, by power iteration.

    LAPACK's estimate is of the 1-norm, which for a large matrix can be a thousand times the 2-norm.
    """
    v = np.random.default_rng(0).random(len(R)) - 0.5
    for _ in range(POWER_STEPS):
        u = blas.dtrsv(R, v / scale, trans=True) if inverse else blas.dtrmv(R, v * scale)
        u /= blas.dnrm2(u)
        v = blas.dtrsv(R, u) / scale if inverse else blas.dtrmv(R, u, trans=True) * scale
        norm = blas.dnrm2(v)
        v /= norm
    return norm if norm > 0 else np.inf  # NaN comes from a zero on the diagonal, or from overflow.


def smallest_singular_value(R: Doubles, scale: Doubles) -> float:
    """An estimate for R diag(scale)."""
    return 1 / _norm(np.asfortranarray(R), scale, inverse=True) if len(R) else 1.0


def condition_number(R: Doubles, scale: Doubles) -> float:
    R, scale = np.asfortranarray(R), scale / scale.max()
    return _norm(R, scale, inverse=False) * _norm(R, scale, inverse=True)


@dataclass(eq=False)
class Factor:
    """upperᵀupper is G with its columns in `order`. The first `rank` are independent, and R is theirs."""

    upper: Doubles
    order: Indices
    rank: int
    lengths: Doubles  # Of the design's columns, in the design's order.
    gram_error: float = 0.0  # The relative error of RᵀR that came from forming a Gram matrix.

    def __post_init__(self) -> None:
        self.R = np.asfortranarray(self.upper[: self.rank, : self.rank])
        self.kept, self.dependent = self.order[: self.rank], self.order[self.rank :]
        self.scale = unit_scale(self.lengths)

    @cached_property
    def smallest(self) -> float:
        """The least singular value of the kept columns, scaled to a length near 1."""
        return smallest_singular_value(self.R, self.scale[self.kept])

    def exceeds(self, noise: Doubles) -> bool:
        """Whether the kept columns stay independent under these relative errors."""
        if self.smallest > noise.max():
            return True
        return smallest_singular_value(self.R, (self.scale / noise)[self.kept]) > 1

    def solve(self, Y: Doubles) -> Doubles:
        """R⁻¹Y for the kept columns, and zero for the others."""
        X = np.zeros((len(self.order), Y.shape[1]))
        X[self.kept] = self._substitute(Y, transpose=False)
        return X

    def solve_transposed(self, Y: Doubles) -> Doubles:
        return self._substitute(Y[self.kept], transpose=True)

    def _substitute(self, Y: Doubles, transpose: bool) -> Doubles:
        if Y.size and Y.shape[1] == 1:
            return blas.dtrsv(self.R, Y[:, 0], trans=transpose)[:, None]
        return blas.dtrsm(1.0, self.R, Y, trans_a=transpose) if Y.size else Y


@dataclass(eq=False)
class Solution:
    """What a method returns."""

    X: Doubles  # (columns of the design, targets)
    residual_norms: Doubles
    rank: int | None
    condition: float
    method: str
    converged: bool = True
    factor: Factor | None = None  # Without it there are no standard errors.
    undetermined: Indices | None = None  # The unknowns that differ among equally good solutions.
