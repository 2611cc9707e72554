"""The map between raw ids and the codes 0, 1, 2, ... that index factors."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.ids import Numbering
from fastmf._kernels.sorted_ids import Search, text_ascends
from fastmf._system.threads import ENTRY_WORK, useful_threads
from fastmf.data.arrays import Text, to_arrow
from fastmf.data.ids.arrays import IdArray, ascending_order, joined, kernel_form, kind_of, normalized, taken

if TYPE_CHECKING:
    import pyarrow as pa

MAX_IDS = 2**31 - 1
SCALARS = {"integer": (int, np.int64, np.int32), "text": (str,)}


def id_array(ids: object, role: str) -> "pa.Array":
    """What a user passed as ids, as an Arrow array of int64, uint64 or text. One id is a list of one."""
    return to_arrow(ids.sorted if isinstance(ids, Ids) else normalized(ids, role))


class Ids:
    """Distinct ids in ascending order (text by its bytes). An id's code is its position."""

    def __init__(self, ascending: IdArray) -> None:
        self.sorted = ascending
        self.kind = kind_of(ascending)

    @classmethod
    def range(cls, n: int) -> "Ids":
        return cls(np.arange(n, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.sorted)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ids) or self.kind != other.kind:
            return False
        return self is other or all(
            map(np.array_equal, self.to_tensors().values(), other.to_tensors().values())
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} {self.kind} ids>"

    def __reduce__(self) -> tuple[type["Ids"], tuple[IdArray]]:
        return Ids, (self.sorted,)

    def to_numpy(self) -> NDArray[Any]:
        """Read-only: integers, or `str` objects."""
        return self._numpy

    @cached_property
    def _numpy(self) -> NDArray[Any]:
        ids = self.sorted
        array = np.array(to_arrow(ids).to_pylist(), object) if isinstance(ids, Text) else ids.view()
        array.flags.writeable = False
        return array

    def take(self, codes: NDArray[np.integer] | Sequence[int | np.integer]) -> "pa.Array":
        codes = np.asarray(codes) if len(codes) else np.empty(0, np.int32)
        if isinstance(self.sorted, Text):
            return self.sorted.take(codes)
        if codes.min(initial=0) < 0:
            raise IndexError(f"no id has the code {codes.min()}")
        return to_arrow(self.sorted[codes])

    def subset(self, codes: NDArray[np.integer]) -> "Ids":
        """The ids with these ascending codes."""
        return Ids(taken(self.sorted, codes))

    def union(self, other: "Ids") -> "Ids":
        fresh = other.subset(np.flatnonzero(self.locate(other, "new") < 0))
        if len(fresh) == 0 or len(self) == 0:
            return self if len(self) else other
        old, new = self.sorted, fresh.sorted
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.dtype == new.dtype:
            return Ids(np.insert(old, np.searchsorted(old, new), new))  # Far quicker than sorting.
        both = normalized(joined([old, new]), "")
        if kind_of(both) != self.kind:
            raise ValueError("the ids do not fit in 64 bits together: give them as text")
        return Ids(taken(both, ascending_order(both)))

    def locate(self, ids: Any, role: str) -> NDArray[np.int32]:
        """The code of each of `ids`, or -1 where it is unknown. `role` is "user" or "item", for messages."""
        one = ids[0] if type(ids) is list and len(ids) == 1 else ids
        if type(one) in SCALARS[self.kind]:
            codes = np.empty(1, np.int32)
            codes[0] = self._search(one)
            return codes
        if ids is self:
            return np.arange(len(self), dtype=np.int32)
        asked = ids.sorted if isinstance(ids, Ids) else normalized(ids, role)
        if len(asked) == 0 or len(self) == 0:
            return np.full(len(asked), -1, np.int32)
        if kind_of(asked) != self.kind:
            example, own = to_arrow(asked)[0].as_py(), to_arrow(self.sorted)[0].as_py()
            raise TypeError(
                f"the {role} ids given are {kind_of(asked)} (such as {example!r}), "
                f"but the known ones are {self.kind} (such as {own!r})"
            )
        if 50 * len(asked) < len(self) and "_table" not in vars(self):
            few = to_arrow(asked).to_pylist() if isinstance(asked, Text) else asked.tolist()
            return np.array(list(map(self._search, few)), np.int32)
        codes = np.empty(len(asked), np.int32)
        keys, data = kernel_form(asked)
        self._table.find(keys, data, codes, useful_threads(ENTRY_WORK * len(asked)))
        if not isinstance(asked, Text) and asked.dtype != self.to_numpy().dtype:
            codes[keys < 0] = -1  # -1 and 2⁶⁴ - 1 have the same bits.
        return codes

    @cached_property
    def _search(self) -> Search:
        return Search(*kernel_form(self.sorted), self.kind != "text" and self.to_numpy().dtype == np.uint64)

    @cached_property
    def _table(self) -> Numbering:
        table = Numbering()
        table.add(*kernel_form(self.sorted), np.empty(len(self), np.int32))
        return table

    def to_tensors(self) -> dict[str, NDArray[np.integer]]:
        ids = self.sorted
        if isinstance(ids, Text):
            return {"offsets": ids.offsets, "bytes": ids.data[: ids.offsets[-1]]}
        return {"integers": ids}

    @classmethod
    def from_tensors(cls, tensors: dict[str, NDArray[Any]]) -> "Ids":
        """The reverse of `to_tensors`. Raises ValueError for anything that it could not have given."""
        form = {name: (tensor.dtype.name, tensor.ndim) for name, tensor in tensors.items()}
        arrays = {name: np.require(tensor, requirements=["C", "A"]) for name, tensor in tensors.items()}
        ids: IdArray
        if form in ({"integers": ("int64", 1)}, {"integers": ("uint64", 1)}):
            integers = arrays["integers"]
            ids = normalized(integers, "")
            ascends = bool((integers[1:] > integers[:-1]).all())
        elif form == {"offsets": ("int64", 1), "bytes": ("uint8", 1)}:
            offsets = arrays["offsets"]
            ids = Text(offsets, arrays["bytes"])
            ends = offsets[:1].tolist() + offsets[-1:].tolist()
            if ends != [0, len(ids.data)] or (offsets[1:] < offsets[:-1]).any():
                raise ValueError("the ids' offsets are damaged")
            if ids.data.max(initial=0) > 127:
                to_arrow(ids).validate(full=True)  # Its error for invalid UTF-8 is a ValueError.
            ascends = text_ascends(offsets, ids.data)
        else:
            raise ValueError("the ids are neither 64-bit integers nor text")
        if not ascends or len(ids) > MAX_IDS:
            raise ValueError("the ids are not distinct and in order")
        return cls(ids)
