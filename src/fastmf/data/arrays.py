"""Passing arrays between NumPy and Arrow. Arrow's own ways import pandas, which outlasts most jobs."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

Numbers: TypeAlias = NDArray[np.number]
Arrays = dict[str, NDArray[Any]]
Cells: TypeAlias = "NDArray[np.generic] | pa.Array"  # One column, as its source holds it.


class RowError(ValueError):
    """A fault in one row of an array. Whoever knows where the array came from says where that is."""

    def __init__(self, row: "int | np.integer", cause: str) -> None:
        super().__init__(int(row), cause)
        self.row, self.cause = int(row), cause

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"


@dataclass(frozen=True, eq=False)
class Text:
    """UTF-8 strings, the i-th being data[offsets[i]:offsets[i + 1]]."""

    offsets: NDArray[np.int64]
    data: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: "int | np.integer") -> str:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes().decode()

    def empty(self) -> NDArray[np.bool_]:
        return self.offsets[1:] == self.offsets[:-1]

    def rows_with(self, string: str) -> NDArray[np.intp]:
        wanted = string.encode()
        rows = np.flatnonzero(np.diff(self.offsets) == len(wanted))
        for at, byte in enumerate(wanted):
            rows = rows[self.data[self.offsets[rows] + at] == byte]
        return rows

    def take(self, positions: NDArray[np.integer]) -> "pa.Array":
        return to_arrow(self).take(to_arrow(positions))

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> "Text":
        encoded = [string.encode() for string in strings]
        offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64, len(encoded) + 1)
        return cls(offsets, np.frombuffer(b"".join(encoded), np.uint8))

    @classmethod
    def from_arrow(cls, array: "pa.Array") -> "Text":
        import pyarrow as pa

        if array.type not in (pa.string(), pa.large_string()):
            array = array.cast(pa.large_string())
        if len(array) == 0:
            return cls.from_strings([])
        _, offsets, data = array.buffers()
        width = np.dtype(np.int32 if array.type == pa.string() else np.int64)
        bounds = np.frombuffer(offsets, width, len(array) + 1, array.offset * width.itemsize)
        return cls(bounds.astype(np.int64, copy=False), np.frombuffer(data or b"", np.uint8))


def to_arrow(array: "Cells | Text") -> "pa.Array":
    """Shares memory where it can."""
    import pyarrow as pa

    if isinstance(array, Text):
        buffers = [None, pa.py_buffer(array.offsets), pa.py_buffer(array.data)]
        return pa.Array.from_buffers(pa.large_string(), len(array), buffers)
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind not in "biuf":
        return pa.array(array, from_pandas=True)
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    packed = np.packbits(native, bitorder="little") if array.dtype.kind == "b" else native
    return pa.Array.from_buffers(pa.from_numpy_dtype(native.dtype), len(array), [None, pa.py_buffer(packed)])


def to_numpy(array: "pa.Array") -> NDArray[Any]:
    """A view of Arrow numbers or booleans. What stands in the place of a null is arbitrary."""
    import pyarrow as pa

    if pa.types.is_boolean(array.type):
        byte, start = divmod(array.offset, 8)
        packed = np.frombuffer(array.buffers()[1] or b"", np.uint8)[byte:]
        return np.unpackbits(packed, count=start + len(array), bitorder="little")[start:].view(bool)
    kind = "f" if pa.types.is_floating(array.type) else "i"
    if pa.types.is_unsigned_integer(array.type):
        kind = "u"
    dtype = np.dtype(f"{kind}{array.type.bit_width // 8}")
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def nulls(array: "pa.Array") -> NDArray[np.bool_]:
    return to_numpy(array.is_null()) if array.null_count else np.zeros(len(array), bool)


def contiguous(array: "pa.Array | pa.ChunkedArray") -> "pa.Array":
    """Joins the chunks of a chunked Arrow array."""
    if not hasattr(array, "num_chunks"):
        return array
    if array.num_chunks > 1 and is_text(array):
        array = array.cast("large_string")
    elif array.num_chunks > 1 and hasattr(array.type, "index_type"):
        import pyarrow as pa

        array = array.cast(pa.dictionary(pa.int32(), array.type.value_type))  # For all chunks' categories.
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def plain(array: "pa.Array | pa.ChunkedArray") -> "pa.Array":
    """One contiguous array, with categories spelled out and text in one type."""
    import pyarrow as pa

    array = contiguous(array)
    if pa.types.is_dictionary(array.type):
        array = plain(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def is_text(array: Cells) -> bool:
    return not isinstance(array, np.ndarray) and str(array.type) in ("string", "large_string", "string_view")
