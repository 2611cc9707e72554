from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Longs: TypeAlias = NDArray[np.int64]
_Ints: TypeAlias = NDArray[np.int32]
_Floats: TypeAlias = NDArray[np.float32]
_Positions: TypeAlias = NDArray[np.uint32]

def plan(keys: _Ints, cursors: _Positions, offsets: _Longs) -> None: ...
def group(
    rows: _Ints, columns: _Ints, cursors: _Positions, indices: _Ints, positions: _Positions
) -> None: ...
def transpose(
    offsets: _Longs,
    indices: _Ints,
    values: _Floats,
    weights: _Floats | None,
    cursors: _Positions,
    new_indices: _Ints,
    new_values: _Floats,
    new_weights: _Floats | None,
) -> None: ...
def expand(offsets: _Longs, rows: _Ints, n_threads: int) -> None: ...
def copy_rows(source: _Ints, starts: _Longs, offsets: _Longs, target: _Ints) -> None: ...
def rows_are_valid(offsets: _Longs, indices: _Ints, n_columns: int, n_threads: int) -> bool: ...
def spread_rows(array: _Ints, offsets: _Longs, starts: _Longs) -> None: ...
