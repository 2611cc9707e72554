from typing import Any

from numpy.typing import NDArray

def scratch_size(n: int) -> int: ...
def condition_rows(
    table: NDArray[Any],
    offsets: NDArray[Any],
    mean: NDArray[Any],
    matrices: NDArray[Any],
    estimates: NDArray[Any],
    shares: NDArray[Any],
    scratch: NDArray[Any],
) -> None: ...
