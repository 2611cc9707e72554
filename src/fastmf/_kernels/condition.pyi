from typing import Any

from numpy.typing import NDArray

def triangle_norm(R: NDArray[Any], scale: NDArray[Any], inverse: bool, scratch: NDArray[Any]) -> float: ...
