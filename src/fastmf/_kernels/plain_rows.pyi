import numpy as np
from numpy.typing import NDArray

def parse(
    block: bytes,
    delimiter: int,
    doubled: bool,
    types: bytearray,
    targets: NDArray[np.int64],
    out: NDArray[np.int64],
    data: NDArray[np.uint8],
) -> int: ...
