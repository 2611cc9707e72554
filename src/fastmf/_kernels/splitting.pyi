import numpy as np
from numpy.typing import NDArray

def draw(
    users: NDArray[np.int32],
    lots: NDArray[np.float32],
    left: NDArray[np.int64],
    wanted: NDArray[np.int64],
    held: NDArray[np.uint8],
) -> None: ...
