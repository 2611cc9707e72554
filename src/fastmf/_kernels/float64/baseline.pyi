import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.floating]
_Doubles = NDArray[np.float64]
_Csr = tuple[NDArray[np.int64], NDArray[np.int32], _Doubles]
STRIP_ROWS: int
SPAN_STEP: int

def add_product(A: _Floats, x: _Doubles, out: _Doubles, n_threads: int) -> None: ...
def dense_gram(
    A: _Floats,
    B: _Doubles,
    roots: _Doubles | None,
    first: int,
    shift: _Doubles,
    shares: _Doubles,
    strips: _Doubles,
) -> None: ...
def dense_descent(
    A: _Floats, b: _Doubles | None, weights: _Doubles | None, x: _Doubles, shares: _Doubles, n_threads: int
) -> None: ...
def sparse_descent(
    csr: _Csr, b: _Doubles | None, weights: _Doubles | None, x: _Doubles, shares: _Doubles, n_threads: int
) -> None: ...
def sparse_gram(csr: _Csr, shares: _Doubles, n_threads: int) -> None: ...
def sparse_sweep(
    csr: _Csr,
    u: _Doubles,
    pair: _Doubles,
    step: float,
    x: _Doubles,
    along_u: float,
    shares: _Doubles,
    n_threads: int,
) -> None: ...
def condition_scratch_size(n: int) -> int: ...
def condition_rows(
    table: _Doubles,
    offsets: NDArray[np.int64],
    mean: _Doubles,
    matrices: _Doubles,
    estimates: _Doubles,
    shares: _Doubles,
    scratch: _Doubles,
) -> None: ...
