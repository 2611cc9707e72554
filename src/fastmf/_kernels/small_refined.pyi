from typing import Any

from numpy.typing import NDArray

def solve_refined(
    A: NDArray[Any],
    B: NDArray[Any],
    weights: NDArray[Any] | None,
    ridge: float,
    least: float,
    solution: NDArray[Any],
    residual_norms: NDArray[Any],
) -> float: ...
