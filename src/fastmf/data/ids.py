"""The map between raw ids and the codes 0, 1, 2, ... that index factors."""

from bisect import bisect_left
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.ids import Numbering, mark, renumber, text_ascends
from fastmf._system.threads import ENTRY_WORK, useful_threads
from fastmf.data.arrays import Text, to_arrow
from fastmf.data.id_arrays import (
    IdArray,
    as_text,
    ascending_order,
    integers_if_whole,
    kernel_form,
    kind_of,
    normalized,
)

if TYPE_CHECKING:
    import pyarrow as pa

MAX_IDS = 2**31 - 1


def id_array(ids: Any, role: str) -> "pa.Array":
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

    def __reduce__(self) -> tuple[Any, ...]:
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

    def take(self, codes: Any) -> "pa.Array":
        codes = np.asarray(codes) if len(codes) else np.empty(0, np.int32)
        if isinstance(self.sorted, Text):
            return self.sorted.take(codes)
        if codes.min(initial=0) < 0:
            raise IndexError(f"no id has the code {codes.min()}")
        return to_arrow(self.sorted[codes])

    def subset(self, codes: NDArray[np.integer]) -> "Ids":
        """The ids with these ascending codes."""
        if isinstance(self.sorted, Text):
            return Ids(Text.from_arrow(self.take(codes)))
        return Ids(normalized(self.sorted[codes], ""))

    def union(self, other: "Ids") -> "Ids":
        fresh = other.subset(np.flatnonzero(self.locate(other, "new") < 0))
        if len(fresh) == 0 or len(self) == 0:
            return self if len(self) else other
        old, new = self.sorted, fresh.sorted
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.dtype == new.dtype:
            return Ids(np.insert(old, np.searchsorted(old, new), new))  # far quicker than hashing and sorting
        encoder = Encoder()
        encoder.add(old)
        encoder.add(new)
        both = encoder.finish()[0]
        if both.kind != self.kind:
            raise ValueError("the ids do not fit in 64 bits together: give them as text")
        return both

    def locate(self, ids: Any, role: str) -> NDArray[np.int32]:
        """The code of each of `ids`, or -1 where it is unknown. `role` is "user" or "item", for messages."""
        if type(ids) is list and len(ids) == 1 and type(ids[0]) is (str if self.kind == "text" else int):
            return np.array([self._search(ids[0])], np.int32)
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
        if 200 * len(asked) < len(self) and "_numbering" not in vars(self):
            few = to_arrow(asked).to_pylist() if isinstance(asked, Text) else asked.tolist()
            return np.array([self._search(one) for one in few], np.int32)
        codes = np.empty(len(asked), np.int32)
        self._numbering.find(*kernel_form(asked), codes, useful_threads(ENTRY_WORK * len(asked)))
        if not isinstance(asked, Text) and asked.dtype != self.to_numpy().dtype:
            codes[asked.view(np.int64) < 0] = -1  # -1 and 2⁶⁴ - 1 have the same bits.
        return codes

    def _search(self, one: Any) -> int:
        if isinstance(self.sorted, Text):
            offsets, data, wanted = self.sorted.offsets.data, self.sorted.data.data, one.encode()

            def text(code: int) -> bytes:
                return data[offsets[code] : offsets[code + 1]].tobytes()

            code = bisect_left(range(len(self)), wanted, key=text)
            return code if code < len(self) and text(code) == wanted else -1
        integers = self.sorted.data
        code = bisect_left(integers, one)
        return code if code < len(integers) and integers[code] == one else -1

    @cached_property
    def _numbering(self) -> Numbering:
        numbering = Numbering()
        numbering.add(*kernel_form(self.sorted), np.empty(len(self), np.int32))
        return numbering

    def to_tensors(self) -> dict[str, NDArray[Any]]:
        if isinstance(ids := self.sorted, Text):
            return {"offsets": ids.offsets, "bytes": ids.data[: ids.offsets[-1]]}
        return {"integers": ids}

    @classmethod
    def from_tensors(cls, tensors: dict[str, NDArray[Any]]) -> "Ids":
        """The reverse of `to_tensors`. Raises ValueError for anything that it could not have given."""
        form = {name: (tensor.dtype.name, tensor.ndim) for name, tensor in tensors.items()}
        arrays = {name: np.require(tensor, requirements=["C", "A"]) for name, tensor in tensors.items()}
        ids: IdArray
        if form in ({"integers": ("int64", 1)}, {"integers": ("uint64", 1)}):
            ids = normalized(integers := arrays["integers"], "")
            ascends = bool((integers[1:] > integers[:-1]).all())
        elif form == {"offsets": ("int64", 1), "bytes": ("uint8", 1)}:
            ids = Text(offsets := arrays["offsets"], arrays["bytes"])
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


class Encoder:
    """Numbers ids piece by piece, for any thread. Integers become text once they meet an id that is none.

    Until a larger id comes, one from 0 to below `small` needs no hashing: it is its own provisional code.
    """

    def __init__(self, small: int = 0) -> None:
        self._present = np.zeros(min(small, MAX_IDS // 8), np.uint8)
        self._n_small = 0  # The provisional codes of hashed ids start here.
        self._numbering: Numbering | None = None
        self._dtype: np.dtype[Any] | None = np.dtype(np.int64)  # None for text.
        self._lock = Lock()

    @property
    def peak_bytes(self) -> int:
        """A bound on the memory that the hashed ids take while the table grows or they are sorted."""
        ids, data = self._numbering.distinct() if self._numbering else ((), ())
        return 128 * len(ids) + 2 * len(data)

    def _small(self) -> NDArray[np.int64]:
        return np.flatnonzero(self._present[: self._n_small].view(bool))

    def _distinct(self) -> IdArray:
        """In the order in which they were hashed, the small ones first."""
        if self._numbering is None:
            return self._small()
        ids, data = self._numbering.distinct()
        return Text(ids, data) if self._dtype is None else ids[:-1].view(self._dtype)

    def add(self, ids: IdArray) -> NDArray[np.int32]:
        """Provisional codes."""
        codes = np.empty(len(ids), np.int32)
        if len(ids) == 0:
            return codes
        with self._lock:
            if self._numbering is None and not isinstance(ids, Text):
                largest = int(ids.view(np.uint64).max())  # A negative id counts as huge.
                if largest < len(self._present):
                    self._n_small = max(self._n_small, largest + 1)
                    mark(ids.view(np.int64), self._present, codes)
                    return codes
            numbering = self._numbering_for(ids)
            numbering.add(*self._kernel_form(ids), codes)
            if self._n_small + numbering.size > MAX_IDS:
                raise ValueError(f"there are more than {MAX_IDS - self._n_small:,} distinct ids")
        return np.add(codes, self._n_small, out=codes) if self._n_small else codes

    def _kernel_form(self, ids: IdArray) -> tuple[NDArray[np.int64], NDArray[np.uint8] | None]:
        return kernel_form(as_text(ids) if self._dtype is None else ids)

    def _numbering_for(self, ids: IdArray) -> Numbering:
        """The table of the ids so far, made anew if their type cannot hold these."""
        known: Any = self._distinct()
        if self._dtype is not None and (isinstance(ids, Text) or ids.dtype != self._dtype):
            if isinstance(ids, Text) or min(ids.min(), known.min(initial=0)) < 0:
                self._numbering = self._dtype = None
            else:
                self._dtype = np.dtype(np.uint64)
        if self._numbering is None:
            self._numbering = Numbering()
            if len(known):
                self._numbering.add(*self._kernel_form(known), np.empty(len(known), np.int32))
        return self._numbering

    def finish(self, untyped: str = "") -> tuple[Ids, NDArray[np.int32]]:
        """The ids, and the final code for each provisional one.

        `untyped` is the role of ids that come from text files, in which 33.0 is the integer 33.
        """
        distinct = self._distinct()
        numbers = np.arange(len(distinct), dtype=np.int32)
        if self._numbering is None:
            final = np.zeros(self._n_small, np.int32)
            final[distinct] = numbers
            return Ids(distinct), final
        if untyped and isinstance(distinct, Text):
            distinct = integers_if_whole(distinct, untyped)
        order, small = ascending_order(distinct), self._small()
        final = np.zeros(self._n_small + len(order), np.int32)
        final[self._n_small :][order] = numbers
        final[small] = final[self._n_small :][: len(small)]
        return Ids(distinct).subset(order), final


def renumbered(codes: NDArray[np.int32], ids: Ids, final: NDArray[np.int32]) -> Ids:
    """The `ids`, having made these provisional codes final in place."""
    if len(final) > len(ids) or (final[1:] < final[:-1]).any():
        renumber(codes, final, useful_threads(ENTRY_WORK * len(codes)))
    return ids
