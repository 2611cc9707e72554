from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Doubles: TypeAlias = NDArray[np.float64]

N_TERMS: int

def solve(
    offsets: NDArray[np.int64],
    times: _Doubles,
    values: _Doubles,
    noises: _Doubles,
    scales: _Doubles,
    variances: _Doubles,
    scratch: _Doubles,
    out: NDArray[np.float32],
) -> None: ...
def add_means(
    offsets: NDArray[np.int64],
    times: _Doubles,
    coefficients: NDArray[np.float32],
    scales: _Doubles,
    variances: _Doubles,
    rows: NDArray[np.int32],
    asked: _Doubles,
    backward: bool,
    out: _Doubles,
) -> None: ...
