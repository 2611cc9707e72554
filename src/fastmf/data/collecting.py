"""Gathering the entries of several sources, with their ids encoded."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf._system.limits import require_memory
from fastmf._system.threads import ENTRY_WORK, useful_threads
from fastmf.data.columns import names_counts
from fastmf.data.entries import Batch, Entries
from fastmf.data.id_arrays import kind_of
from fastmf.data.ids import Encoder
from fastmf.data.interactions import Interactions


class Collector:
    """Iterating gives each batch's arrays by role, with the `encoders`' provisional codes for its ids."""

    def __init__(self, parts: list[Entries]) -> None:
        self._parts = parts
        self.columns = parts[0].columns
        self.expected_rows = sum(part.source.expected_rows for part in parts)
        self.encoders = {"user": Encoder(), "item": Encoder()}
        self.skipped = 0
        for part in parts[1:]:
            meanings = [(set(p.columns), names_counts(p.columns.get("value"))) for p in (parts[0], part)]
            if meanings[0] != meanings[1]:
                raise ValueError(
                    f"{parts[0].source.label} has the columns {self.columns}, "
                    f"but {part.source.label} has {part.columns}"
                )

    def __iter__(self) -> Iterator[dict[str, NDArray[Any]]]:
        users, items = self.encoders.values()
        with ThreadPoolExecutor(1) as helper:
            for batch in self._batches():
                self.skipped += batch.skipped
                item_codes = partial(items.add, batch.ids["item"])
                if useful_threads(ENTRY_WORK * self.expected_rows) > 1:
                    item_codes = partial(helper.submit(item_codes).result)
                yield {"user": users.add(batch.ids["user"]), "item": item_codes(), **batch.numbers}

    def _batches(self) -> Iterator[Batch]:
        """Only in text files may integer ids turn out to be text; elsewhere 7 and "7" would be merged."""
        kinds: dict[str, str] = {}
        for part in self._parts:
            for batch in part.batches():
                if len(batch) and not part.source.delimiter:
                    for role, ids in batch.ids.items():
                        if kinds.setdefault(role, kind_of(ids)) != kind_of(ids):
                            raise TypeError(f"{role} ids must be all integers or all text, not some of each")
                yield batch

    def require_entries(self, count: int) -> None:
        if count == 0 and (label := self._parts[0].source.label):
            raise ValueError(f"{label} holds no entries" + (" with a value" if self.skipped else ""))


def collect(parts: list[Entries], duplicates: str | None, borrowed: dict[str, NDArray[Any]]) -> Interactions:
    """`borrowed` has whole columns that need no copy."""
    collector = Collector(parts)
    require_memory(12 * collector.expected_rows, "reading this (`fastmf prepare` makes a store instead)")
    arrays: dict[str, NDArray[Any]] = {}
    size = 0
    for batch in collector:
        for role in batch.keys() - borrowed.keys():
            arrays[role] = _appended(arrays.get(role), size, batch[role], collector.expected_rows)
        size += len(batch["user"])
    collector.require_entries(size)
    for array in arrays.values():
        array.resize(size, refcheck=False)
    arrays |= borrowed
    users, items = (encoder.finish_codes(arrays[role]) for role, encoder in collector.encoders.items())
    entry_arrays = arrays["user"], arrays["item"], arrays["value"], arrays.get("weight"), arrays.get("time")
    return Interactions(users, items, *entry_arrays, duplicates, collector.columns, collector.skipped)


def _appended(array: NDArray[Any] | None, size: int, piece: NDArray[Any], expected: int) -> NDArray[Any]:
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
