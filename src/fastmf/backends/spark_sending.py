"""Getting arrays to the executors: aligned as the kernels want them, and a large one only once."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmf.backends.dense import padded

BROADCAST_BYTES = 1 << 19  # Smaller arrays travel with the task.


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    return padded(array, *array.shape) if array.dtype == np.float32 else array


class _Aligning:
    """Is unpickled as an aligned array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return aligned_copy, (self.array,)


@dataclass(frozen=True)
class _Receipt:
    broadcast: Any


def _with_each(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """`value` with everything of this kind changed, also inside tuples and dataclasses."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, tuple):
        return tuple(_with_each(part, kind, change) for part in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: _with_each(part, kind, change) for name, part in vars(value).items()})
    return value


def received(packed: Any) -> Any:
    """On an executor, the reverse of `Sender.pack`. Other tasks share the arrays: do not change them."""
    return _with_each(packed, _Receipt, lambda receipt: receipt.broadcast.value)


class Sender:
    """Knows arrays by their content: a half-epoch's fixed side is the next one's start; features stay."""

    def __init__(self, context: Any) -> None:
        self._context, self._n_jobs = context, 0
        self._sent: dict[Any, tuple[Any, int]] = {}  # each broadcast, with the last job that used it

    def pack(self, value: Any) -> Any:
        """For one job, once the one before has ended."""
        self._n_jobs += 1
        packed = _with_each(value, np.ndarray, self._send)
        self.withdraw(before=self._n_jobs - 1)
        return packed

    def _send(self, array: NDArray[Any]) -> Any:
        if array.nbytes < BROADCAST_BYTES:
            return _Aligning(array)
        key = array.dtype, array.shape, xxhash.xxh3_128_digest(np.ascontiguousarray(array).data)
        broadcast = self._sent[key][0] if key in self._sent else self._context.broadcast(_Aligning(array))
        self._sent[key] = broadcast, self._n_jobs
        return _Receipt(broadcast)

    def withdraw(self, before: float = np.inf) -> None:
        for key in [key for key, (_, job) in self._sent.items() if job < before]:
            self._sent.pop(key)[0].destroy()
