import numpy as np
from numpy.typing import NDArray

def parse(
    block: bytes,
    delimiter: int,
    doubled: bool,
    targets: NDArray[np.int64],
    is_decimal: NDArray[np.uint8],
    out: NDArray[np.int64],
) -> bool: ...
