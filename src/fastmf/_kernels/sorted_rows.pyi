from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Ints: TypeAlias = NDArray[np.int32]
_Longs: TypeAlias = NDArray[np.int64]

def contains(offsets: _Longs, members: _Ints, rows: _Ints, asked: _Ints, out: NDArray[np.uint8]) -> None: ...
def unite(
    offsets: _Longs,
    members: _Ints,
    other_offsets: _Longs,
    other_members: _Ints,
    out_offsets: _Longs,
    out: _Ints,
) -> None: ...
