from typing import Any

from numpy.typing import NDArray

def add_product(A: NDArray[Any], x: NDArray[Any], out: NDArray[Any], n_threads: int) -> None: ...
def sparse_sweep(
    indptr: NDArray[Any],
    indices: NDArray[Any],
    values: NDArray[Any],
    u: NDArray[Any],
    residual: NDArray[Any],
    image: NDArray[Any],
    step: float,
    direction: NDArray[Any],
    along_u: float,
    shares: NDArray[Any],
    n_threads: int,
) -> None: ...
