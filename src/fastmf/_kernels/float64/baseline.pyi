from typing import Any

from numpy.typing import NDArray

STRIP_ROWS: int
SPAN_STEP: int

def triangle_norm(R: NDArray[Any], scale: NDArray[Any], inverse: bool, scratch: NDArray[Any]) -> float: ...
def dense_descent(
    A: NDArray[Any],
    b: NDArray[Any],
    weights: NDArray[Any] | None,
    x: NDArray[Any],
    shares: NDArray[Any],
    n_threads: int,
) -> None: ...
def sparse_descent(
    indptr: NDArray[Any],
    indices: NDArray[Any],
    values: NDArray[Any],
    b: NDArray[Any],
    weights: NDArray[Any] | None,
    x: NDArray[Any],
    first: int,
    shares: NDArray[Any],
    n_threads: int,
) -> None: ...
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
def solve_extended(
    A: NDArray[Any],
    B: NDArray[Any],
    weights: NDArray[Any] | None,
    ridge: float,
    solution: NDArray[Any],
    residual_norms: NDArray[Any],
    triangle: NDArray[Any],
) -> tuple[int, float]: ...
def solve_refined(
    A: NDArray[Any],
    B: NDArray[Any],
    weights: NDArray[Any] | None,
    ridge: float,
    least: float,
    solution: NDArray[Any],
    residual_norms: NDArray[Any],
) -> float: ...
def condition_scratch_size(n: int) -> int: ...
def condition_rows(
    table: NDArray[Any],
    offsets: NDArray[Any],
    mean: NDArray[Any],
    matrices: NDArray[Any],
    estimates: NDArray[Any],
    shares: NDArray[Any],
    scratch: NDArray[Any],
) -> None: ...
