from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Longs: TypeAlias = NDArray[np.int64]
_Ints: TypeAlias = NDArray[np.int32]
_Floats: TypeAlias = NDArray[np.float32]
_Positions: TypeAlias = NDArray[np.uint32]

RULES: tuple[str, ...]

def pairs_ascend(rows: _Ints, columns: _Ints, n_threads: int) -> bool: ...
def compress(
    rows: _Ints,
    columns: _Ints,
    values: NDArray[Any],
    origin: float,
    offsets: _Longs,
    new_indices: _Ints,
    new_values: _Floats,
    n_threads: int,
) -> None: ...
def sort_rows(
    offsets: _Longs, indices: _Ints, positions: _Positions, n_columns: int, n_threads: int
) -> None: ...
def merge(
    offsets: _Longs,
    indices: _Ints,
    positions: _Positions,
    values: NDArray[Any],
    weights: _Floats | None,
    times: NDArray[Any],
    rule: int,
    origin: float,
    drop_zeros: bool,
    new_weights: _Floats | None,
    counts: _Longs,
    n_threads: int,
) -> None: ...
