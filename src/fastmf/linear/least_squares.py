"""`lstsq`, and its result."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from fastmf._system.checks import check_number
from fastmf.linear.inputs import Doubles, Given, as_matrix, as_targets, as_weights, precision_of
from fastmf.linear.methods import solve
from fastmf.linear.problem import Problem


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

    solution: Doubles
    rank: int | None
    residual_norm: Doubles | float
    condition: float
    method: str
    converged: bool = True


def lstsq(
    A: Given, b: Given, *, weights: ArrayLike | None = None, ridge: float = 0, method: str = "auto"
) -> LeastSquaresResult:
    """Find the x that minimizes Σᵢ wᵢ (bᵢ − aᵢ·x)² + ridge ‖x‖²; of several, the shortest.

    Args:
        A: An (m, n) array or SciPy sparse matrix.
        b: Of shape (m,), or (m, k) for k right-hand sides.
        weights: Of shape (m,), not negative. They multiply the squared residuals.
        ridge: The penalty on ‖x‖².
        method: "auto" takes the fastest that is accurate for A. "cholesky" solves the normal equations,
            "qr" and "svd" also take ill-conditioned and singular matrices, "gd" is gradient descent and
            "cg" conjugate gradients.

    Raises:
        ValueError: If the method cannot solve this problem accurately. Only "gd" returns where it got to
            instead, with `converged` false and a warning.

    >>> result = lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    >>> result.solution.tolist(), result.rank
    ([1.0, 2.0], 2)
    """
    matrix = as_matrix("A", A)
    b = as_targets("b", b, matrix.shape[0])
    weights, ridge = as_weights("weights", weights, len(b)), check_number("ridge", ridge)
    problem = Problem(matrix, b.reshape(len(b), -1), weights, ridge, precision=precision_of(A))
    found, _ = solve(problem, method, regression=False)
    X, norms = (
        (found.X, found.residual_norms) if b.ndim == 2 else (found.X[:, 0], found.residual_norms.item())
    )
    return LeastSquaresResult(X, found.rank, norms, found.condition, found.method, found.converged)
