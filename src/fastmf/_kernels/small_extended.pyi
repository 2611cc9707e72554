from typing import Any

from numpy.typing import NDArray

def solve_extended(
    A: NDArray[Any],
    B: NDArray[Any],
    weights: NDArray[Any] | None,
    ridge: float,
    solution: NDArray[Any],
    residual_norms: NDArray[Any],
    triangle: NDArray[Any],
) -> tuple[int, float]: ...
