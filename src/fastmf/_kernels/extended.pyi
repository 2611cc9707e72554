from typing import Any

from numpy.typing import NDArray

def dense_descent(
    A: NDArray[Any],
    b: NDArray[Any],
    weights: NDArray[Any] | None,
    x: NDArray[Any],
    descent: NDArray[Any],
    n_threads: int,
) -> float: ...
def sparse_descent(
    indptr: NDArray[Any],
    indices: NDArray[Any],
    values: NDArray[Any],
    b: NDArray[Any],
    weights: NDArray[Any] | None,
    x: NDArray[Any],
    first: int,
    descent: NDArray[Any],
    n_threads: int,
) -> float: ...
