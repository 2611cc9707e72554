from typing import Any

from numpy.typing import NDArray

def solve_small(
    A: NDArray[Any],
    B: NDArray[Any],
    weights: NDArray[Any] | None,
    ridge: float,
    solution: NDArray[Any],
    residual_norms: NDArray[Any],
    R: NDArray[Any],
) -> tuple[int, float]: ...
