"""A folder of memory-mapped arrays that holds a matrix in both orientations."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmf._kernels import sparse
from fastmf._system.checks import check_choice
from fastmf._system.limits import require_memory
from fastmf._system.threads import thread_count
from fastmf.data.compressing import Grouped
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Described, Interactions
from fastmf.data.matrix import Matrix, Rows, row_numbers, row_ranges
from fastmf.data.read.entries import narrowed
from fastmf.data.read.layout import ColumnLayout
from fastmf.data.store.manifest import ID_TYPES, MANIFEST, Manifest, damaged
from fastmf.data.timeline import Timeline

_CHECKED_AT_ONCE = 1 << 22


def is_store(source: object) -> bool:
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    return isinstance(source, str | os.PathLike) and (Path(source).expanduser() / MANIFEST).is_file()


class Store(Described):
    """What `fastmf.prepare` wrote. Models train on it without loading it; `load` gives `Interactions`."""

    def __init__(self, path: Any) -> None:
        self.path = Path(path[0] if isinstance(path, list | tuple) else path).expanduser()
        self._manifest = manifest = Manifest.read(self.path)
        self.columns, self.skipped, self.notes = manifest.columns, manifest.skipped, tuple(manifest.notes)
        self.duplicates, self.is_implicit = manifest.duplicates, manifest.implicit
        self._files: dict[str, NDArray[np.uint8]] = {}
        user_tensors, item_tensors = (
            self._ids("user", manifest.user_ids),
            self._ids("item", manifest.item_ids),
        )
        self._verify_checksums()
        try:
            self.layout = ColumnLayout.from_json(manifest.layout)
            self.user_index, self.item_index = Ids.from_tensors(user_tensors), Ids.from_tensors(item_tensors)
        except ValueError as error:
            raise damaged(self.path, str(error)) from None
        n_users, n_items = self.shape
        self._by_user = self._rows("by_user", n_users, n_items)
        self._by_item = self._rows("by_item", n_items, n_users)
        self._timeline = None
        if manifest.timed:
            items = self._mapped("events.items", "<i4")
            offsets = self._offsets("events", n_users, len(items))
            self._timeline = Timeline(offsets, items, self._mapped("events.times", "<f8", len(items)))

    def __len__(self) -> int:
        return self._manifest.entries

    def __reduce__(self) -> tuple[type["Store"], tuple[Path]]:
        return Store, (self.path.resolve(),)

    def _mapped(self, name: str, dtype: str, length: int | None = None) -> NDArray[Any]:
        file = self.path / name
        if not file.is_file():
            raise damaged(self.path, f"{name} is missing")
        count, rest = divmod(file.stat().st_size, np.dtype(dtype).itemsize)
        if rest or length not in (None, count):
            raise damaged(self.path, f"{name} has the wrong size")
        self._files[name] = np.asarray(np.memmap(file, "u1", "r")) if count else np.frombuffer(b"", "u1")
        return self._files[name].view(dtype)

    def _ids(self, role: str, kind: str) -> dict[str, NDArray[np.number]]:
        return {name: self._mapped(f"{role}_ids.{name}", dtype) for name, dtype in ID_TYPES[kind].items()}

    def _offsets(self, side: str, n_rows: int, total: int) -> NDArray[np.int64]:
        offsets = self._mapped(f"{side}.offsets", "<i8", n_rows + 1)
        if offsets[0] != 0 or offsets[-1] != total or (offsets[1:] < offsets[:-1]).any():
            raise damaged(self.path, f"{side}.offsets do not rise from 0 to the number of entries")
        return offsets

    def _rows(self, side: str, n_rows: int, n_columns: int) -> Rows:
        indices = self._mapped(f"{side}.indices", "<i4", len(self))
        values = self._mapped(f"{side}.values", "<f4", len(self))
        weights = self._mapped(f"{side}.weights", "<f4", len(self)) if self._manifest.weighted else None
        return Rows(self._offsets(side, n_rows, len(self)), indices, values, weights, n_columns)

    def _verify_checksums(self) -> None:
        """Of the files mapped so far. In pieces, so that Ctrl-C gets through."""
        for name, content in self._files.items() if self._manifest.checksums else ():
            checksum = xxhash.xxh3_64()
            for start in range(0, len(content), _CHECKED_AT_ONCE):
                checksum.update(content[start : start + _CHECKED_AT_ONCE].data)
            if checksum.hexdigest() != self._manifest.checksums.get(name):
                raise damaged(self.path, f"{name} does not match its checksum")

    @cached_property
    def _lowest(self) -> float:
        """The lowest value, from the one pass that checks every entry before a kernel may see it."""
        self._verify_checksums()
        events = np.zeros(0, np.int32) if self._timeline is None else self._timeline.items
        if events.view(np.uint32).max(initial=0) >= self.shape[1]:
            raise damaged(self.path, "an event's item is out of range")
        lowest = math.inf
        for rows in (self._by_user, self._by_item):
            for start, stop in row_ranges(rows.offsets, _CHECKED_AT_ONCE):
                offsets = rows.offsets[start : stop + 1]
                if not sparse.rows_are_valid(offsets, rows.indices, rows.n_columns, thread_count(None)):
                    raise damaged(self.path, "an index is out of range or out of order")
                for numbers in rows.entry_arrays[1:] if offsets[0] < offsets[-1] else ():
                    piece = numbers[offsets[0] : offsets[-1]]
                    low, high = float(piece.min()), float(piece.max())
                    if not math.isfinite(low + high) or (numbers is rows.weights and low < 0):
                        raise damaged(self.path, "a value or a weight is not valid")
                    lowest = min(lowest, low) if numbers is rows.values else lowest
        return lowest + self._manifest.origin

    def check_rule(self, rule: str | None) -> None:
        """Refuse a rule for repeated pairs that would have given other entries."""
        if rule not in (None, self.duplicates) and self._manifest.repeats:
            raise ValueError(
                f"the store {self.path} merged {self._manifest.repeats:,} repeated rows by the rule "
                f"{self.duplicates!r}, but {rule!r} is wanted here: prepare it again with "
                f"--duplicates {rule}, or with --duplicates {self.duplicates} to use that for every method"
            )

    def to_matrix(self, default_duplicates: str, n_threads: int) -> Matrix:
        """As `Interactions.to_matrix`, with both orientations as read-only memory maps."""
        check_choice("default_duplicates", default_duplicates, ("last", "sum"))
        if not self._manifest.duplicates_chosen:
            self.check_rule(default_duplicates)
        lowest, origin = self._lowest, self._manifest.origin
        if default_duplicates == "sum" and lowest < 0:
            raise ValueError(
                f"the store {self.path} holds the value {lowest:g}, but a count cannot be negative"
            )
        if default_duplicates == "sum" and (lowest == 0 or origin):
            raise ValueError(
                f"the store {self.path} was prepared as ratings, in which 0 is a known value: "
                "prepare it again with --implicit to use them as counts"
            )
        if default_duplicates == "last" and self._manifest.dropped_zeros:
            raise ValueError(
                f"the store {self.path} was prepared as counts, without its zeros: "
                "prepare it again with --ratings to use them as ratings"
            )
        return Matrix(self.user_index, self.item_index, self._by_user, origin, self._by_item)

    def timeline(self) -> Timeline | None:
        """Each user's events in the order of time, as read-only memory maps. None without times."""
        self._lowest  # noqa: B018
        return self._timeline

    def events(self) -> Interactions:
        """As `load`, but with a row for each time that a pair occurred, which counts 1."""
        timeline = self.timeline()
        if timeline is None:
            return self.load()
        ones = np.ones(len(timeline.items), np.float32)
        ids, codes = (self.user_index, self.item_index), (timeline.users, timeline.items)
        return Interactions(*ids, *codes, ones, None, timeline.times, is_implicit=True)

    def load(self) -> Interactions:
        """All entries in memory, by user and then item. A pair has the time of its latest event."""
        n_events = 0 if self._timeline is None else len(self._timeline.items)
        require_memory(20 * len(self) + 28 * n_events, f"loading the store {self.path}")
        timeline, rows, origin = self.timeline(), self._by_user, self._manifest.origin
        values = narrowed(rows.values.astype(np.float64) + origin, "value") if origin else rows.values
        times = None
        if timeline is not None and timeline.times is not None:
            by_pair = Grouped.of(timeline.users, timeline.items, self.shape, thread_count(None))
            is_first = ~by_pair.repeats()
            is_chosen = is_first if self.duplicates == "first" else np.roll(is_first, -1)
            if not np.array_equal(by_pair.indices[is_chosen], rows.indices):
                raise damaged(self.path, "the events are not those of the entries")
            times = timeline.times[by_pair.positions[is_chosen]]
        return Interactions(
            self.user_index, self.item_index, row_numbers(rows.offsets), rows.indices, values, rows.weights,
            times, columns=self.columns, skipped=self.skipped, is_implicit=self.is_implicit,
            layout=self.layout, notes=self.notes,
        )  # fmt: skip
