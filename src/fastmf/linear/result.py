"""What a least-squares solver returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmf.linear.inputs import Array
from fastmf.linear.problem import EPS, lengths_of

# Each unknown's standard error for noise of variance 1, and the degrees of freedom that the fit used.
Spread = tuple[Array | float, float]


def spread(
    F: Array, penalty: Array, fitted_squares: Callable[[Array], Array], column_lengths: Callable[[], Array]
) -> tuple[Array, float]:
    """The coefficients' covariance is G⁻¹DᵀWD G⁻¹ = G⁻¹ − G⁻¹ diag(penalty) G⁻¹, with G⁻¹ = FFᵀ.

    Where that difference cancels, `fitted_squares` is asked for the columns' sums of squares of √W D G⁻¹.
    Where they cancel too, because only a tiny ridge tells dependent columns apart, the answer is NaN.
    """
    whole = lengths_of(F.T) ** 2
    if not penalty.any():
        return np.sqrt(whole), float(F.shape[1])
    inverse = F @ F.T
    variances = whole - lengths_of(np.sqrt(penalty)[:, None] * inverse) ** 2
    if (cancelled := variances < 0.01 * whole).any():
        squares = fitted_squares(inverse[:, cancelled])
        rounding = EPS * np.linalg.norm(column_lengths() @ np.abs(F)) * np.sqrt(whole[cancelled])
        variances[cancelled] = np.where(squares >= (1000 * rounding) ** 2, squares, np.nan)
    return np.sqrt(variances), F.shape[1] - float(penalty @ whole)  # The trace of the hat matrix.


def unknown_spread() -> Spread:
    return math.nan, 0.0


@dataclass(slots=True, eq=False)
class LeastSquaresResult:
    """The answer of `lstsq`.

    Attributes:
        solution: float64, of shape (n,) or (n, k) as b is (m,) or (m, k).
        rank: The numerical rank of the weighted matrix, with a ridge's rows √ridge·I under it. None where an
            iterative method found dependent columns, which it cannot count.
        residual_norm: √(Σ w (b − Ax)²): a float, or one for each right-hand side.
        condition: An estimate of that matrix's 2-norm condition number; infinity if its rank is not full.
        method: "cholesky", "qr", "svd", "gd" or "cg".
        converged: False only if gradient descent stopped short of the solution.
    """

    solution: Array
    rank: int | None
    residual_norm: Any
    condition: float
    method: str
    converged: bool = True
    _spread: Callable[[], Spread] = field(default=unknown_spread, repr=False)
