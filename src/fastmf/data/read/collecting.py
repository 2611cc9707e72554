"""Gathering the entries of several sources, with their ids encoded."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastmf._system.limits import require_memory
from fastmf.data.arrays import Arrays, Numbers, Text
from fastmf.data.ids.arrays import IdArray, integers_if_whole, kind_of
from fastmf.data.ids.encoding import Encoder, renumbered
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Interactions
from fastmf.data.matrix import check_entries
from fastmf.data.parallel import in_parallel
from fastmf.data.read.columns import names_counts
from fastmf.data.read.entries import ID_ROLES, Batch, Entries, narrowed
from fastmf.data.read.wide import WideTable


class Collector:
    """Iterating gives each batch's arrays by role, with the `encoders`' provisional codes for its ids.

    `small_ids` is as in `Encoder`. The `omitted` roles are checked, and left out.
    """

    def __init__(self, parts: list[Entries], small_ids: int = 0, omitted: Collection[str] = ()) -> None:
        self._parts, self._omitted = parts, omitted
        self._kinds: dict[str, str] = {}
        self._skipped: Counter[str] = Counter()
        self.columns, self.layout = parts[0].columns, parts[0].layout
        self.is_implicit = parts[0].is_implicit
        self.encoders = {role: Encoder(small_ids) for role in ID_ROLES}
        meanings = [(set(part.columns), names_counts(part.columns.get("value"))) for part in parts]
        for part, meaning in zip(parts, meanings, strict=True):
            if meaning != meanings[0]:
                first = parts[0].source.label
                raise ValueError(
                    f"{first} has the columns {self.columns}, but {part.source.label} has {part.columns}"
                )

    @property
    def skipped(self) -> int:
        return self._skipped.total()

    def notes(self) -> list[str]:
        """For the summary, once all is read."""
        what = {"user": "a user", "item": "an item", "value": "a value"}
        skipped = [
            f"{count:,} rows without {what[role]} were skipped" for role, count in self._skipped.items()
        ]
        return skipped + list(dict.fromkeys(note for part in self._parts for note in part.notes()))

    def __iter__(self) -> Iterator[Arrays]:
        jobs = (partial(self._encoded, part, load) for part in self._parts for load in part.loaders())
        for arrays, skipped in in_parallel(jobs):
            self._skipped += skipped
            yield arrays

    def _encoded(self, part: Entries, load: Callable[[], Batch]) -> tuple[Arrays, Counter[str]]:
        batch = load()
        arrays = {
            role: narrowed(array, role) for role, array in batch.numbers.items() if role not in self._omitted
        }
        for role, ids in batch.ids.items():
            # Only in text files may integer ids turn out to be text; elsewhere 7 and "7" would be merged.
            is_typed, kind = len(ids) and not part.source.delimiter, kind_of(ids)
            if is_typed and self._kinds.setdefault(role, kind) != kind:
                raise TypeError(f"{role} ids must be all integers or all text, not some of each")
            arrays[role] = self.encoders[role].add(ids)
        if isinstance(part.source, WideTable):
            del batch.skipped["value"]  # Its gaps are no rows.
        return arrays, batch.skipped

    def finish(self, role: str) -> tuple[Ids, NDArray[np.int32]]:
        """The ids of this role, and the final code for each provisional one."""

        def retyped(ids: Text) -> IdArray:
            if "text" in (self._kinds.get(role), self._parts[0].kinds.get(role)):
                return ids
            if not any(part.source.delimiter for part in self._parts):
                raise ValueError(f"the {role} ids do not fit in 64 bits: give them as text")
            return integers_if_whole(ids, role)

        return self.encoders[role].finish(retyped)


def collect(parts: list[Entries], borrowed: Arrays) -> Interactions:
    """`borrowed` has whole columns that need no copy, unless rows are skipped."""
    expected, size = sum(part.source.expected_rows for part in parts), 0
    check_entries(sum(part.source.expected_rows for part in parts if not part.source.delimiter))
    require_memory(12 * expected, "reading this (`fastmf prepare` makes a store instead)")
    collector = Collector(parts, expected, borrowed)
    arrays: Arrays = {}
    for batch in collector:
        if borrowed and collector.skipped:
            return collect(parts, {})
        for role, piece in batch.items():
            arrays[role] = _appended(arrays.get(role), size, piece, expected)
        size += len(batch["user"])
    if size == 0 and parts[0].source.label:
        raise ValueError("; ".join([f"{parts[0].source.label} holds no entries", *collector.notes()]))
    for array in arrays.values():
        array.resize(size, refcheck=False)
    arrays |= borrowed
    user_codes, item_codes = (arrays[role].view(np.int32) for role in ID_ROLES)
    return Interactions(
        renumbered(user_codes, *collector.finish("user")),
        renumbered(item_codes, *collector.finish("item")),
        user_codes,
        item_codes,
        arrays["value"],
        arrays["weight"].view(np.float32) if "weight" in arrays else None,
        arrays.get("time"),
        duplicates=parts[0].options.duplicates,
        columns=collector.columns,
        skipped=collector.skipped,
        is_implicit=collector.is_implicit,
        layout=collector.layout,
        notes=tuple(collector.notes()),
    )


def _appended(array: Numbers | None, size: int, piece: Numbers, expected: int) -> Numbers:
    """`array` with `piece` after its first `size` elements. Room that is never written costs no memory."""
    end = size + len(piece)
    if array is None:
        array = np.empty(max(expected, end), piece.dtype)
    dtype = np.result_type(array, piece)
    if end > len(array) or dtype != array.dtype:
        old, array = array, np.empty(2 * end if end > len(array) else len(array), dtype)
        array[:size] = old[:size]
    array[size:end] = piece
    return array
