from typing import Any

from numpy.typing import NDArray

STRIP_ROWS: int
SPAN_STEP: int

def dense_gram(
    A: NDArray[Any],
    B: NDArray[Any],
    weights: NDArray[Any] | None,
    first: int,
    shift: NDArray[Any],
    shares: NDArray[Any],
    strips: NDArray[Any],
) -> None: ...
def sparse_gram(
    indptr: NDArray[Any], indices: NDArray[Any], values: NDArray[Any], shares: NDArray[Any], n_threads: int
) -> None: ...
