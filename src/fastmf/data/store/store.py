"""A folder of memory-mapped arrays that holds a matrix in both orientations."""

import json
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import sparse
from fastmf._system.checks import check_choice
from fastmf._system.limits import require_memory
from fastmf._system.threads import thread_count
from fastmf.data.compressing import DUPLICATES
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Described, Interactions
from fastmf.data.matrix import Matrix, Rows, row_numbers, row_ranges
from fastmf.data.read.entries import narrowed
from fastmf.data.read.layout import ColumnLayout

FORMAT = "fastmf-store"
VERSION = 1
MANIFEST = "store.json"
ID_TYPES = {
    "int64": {"integers": "<i8"},
    "uint64": {"integers": "<u8"},
    "text": {"offsets": "<i8", "bytes": "u1"},
}
ENTRY_TYPES = {"indices": "<i4", "values": "<f4", "weights": "<f4"}
_FIELDS = {
    **dict.fromkeys(("entries", "repeats", "dropped_zeros", "skipped"), int),
    **dict.fromkeys(("user_ids", "item_ids", "duplicates"), str),
    **dict.fromkeys(("weighted", "implicit", "duplicates_chosen"), bool),
    "origin": float,
    "columns": dict,
}
_CHECKED_AT_ONCE = 1 << 22


def is_store(source: Any) -> bool:
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    return isinstance(source, str | os.PathLike) and (Path(source).expanduser() / MANIFEST).is_file()


class Store(Described):
    """What `fastmf.prepare` wrote. Models train on it without loading it; `load` gives `Interactions`."""

    def __init__(self, path: Any) -> None:
        self.path = Path(path[0] if isinstance(path, list | tuple) else path).expanduser()
        self._facts = facts = self._manifest()
        self.columns, self.skipped, self.duplicates = facts["columns"], facts["skipped"], facts["duplicates"]
        self.is_implicit = facts["implicit"]
        self.layout, self.notes = self._layout(), tuple(map(str, facts.get("notes", ())))
        self.user_index, self.item_index = self._ids("user"), self._ids("item")
        self._by_user, self._by_item = (
            self._rows("by_user", *self.shape),
            self._rows("by_item", *self.shape[::-1]),
        )

    def __len__(self) -> int:
        return self._facts["entries"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path.resolve(),)

    def _damaged(self, cause: str) -> ValueError:
        return ValueError(f"the store {self.path} is damaged: {cause}; prepare it again")

    def _manifest(self) -> dict[str, Any]:
        try:
            facts = json.loads((self.path / MANIFEST).read_bytes())
        except (ValueError, RecursionError):
            raise self._damaged(f"{MANIFEST} is not JSON") from None
        if not isinstance(facts, dict) or facts.get("format") != FORMAT:
            raise ValueError(f"{self.path} is not a fastmf store")
        if facts.get("version") != VERSION:
            raise ValueError(
                f"the store {self.path} has format version {facts.get('version')!r}, and this fastmf reads "
                f"version {VERSION}: upgrade fastmf, or prepare the store again"
            )
        if not (
            all(type(facts.get(name)) is kind for name, kind in _FIELDS.items())
            and {facts["user_ids"], facts["item_ids"]} <= ID_TYPES.keys()
            and facts["duplicates"] in DUPLICATES
            and math.isfinite(facts["origin"])
            and all(isinstance(name, str) for name in facts["columns"].values())
            and isinstance(facts.get("notes", []), list)
        ):
            raise self._damaged(f"{MANIFEST} lacks a field or has a bad one")
        return facts

    def _layout(self) -> ColumnLayout:
        """The earliest stores have only the columns' names."""
        try:
            return ColumnLayout.from_json(self._facts.get("layout", {"options": self.columns}))
        except ValueError as error:
            raise self._damaged(str(error)) from None

    def _mapped(self, name: str, dtype: str, length: int | None = None) -> NDArray[Any]:
        file = self.path / name
        if not file.is_file():
            raise self._damaged(f"{name} is missing")
        count, rest = divmod(file.stat().st_size, np.dtype(dtype).itemsize)
        if rest or length not in (None, count):
            raise self._damaged(f"{name} has the wrong size")
        return np.asarray(np.memmap(file, dtype, "r")) if count else np.frombuffer(b"", dtype)

    def _ids(self, role: str) -> Ids:
        types = ID_TYPES[self._facts[f"{role}_ids"]]
        tensors = {name: self._mapped(f"{role}_ids.{name}", dtype) for name, dtype in types.items()}
        try:
            return Ids.from_tensors(tensors)
        except ValueError as error:
            raise self._damaged(str(error)) from None

    def _rows(self, side: str, n_rows: int, n_columns: int) -> Rows:
        def mapped(name: str) -> NDArray[Any]:
            return self._mapped(f"{side}.{name}", ENTRY_TYPES[name], len(self))

        offsets = self._mapped(f"{side}.offsets", "<i8", n_rows + 1)
        if offsets[0] != 0 or offsets[-1] != len(self) or (offsets[1:] < offsets[:-1]).any():
            raise self._damaged(f"{side}.offsets do not rise from 0 to the number of entries")
        weights = mapped("weights") if self._facts["weighted"] else None
        return Rows(offsets, mapped("indices"), mapped("values"), weights, n_columns)

    @cached_property
    def _lowest(self) -> float:
        """The lowest value, from the one pass that checks every entry before a kernel may see it."""
        lowest = math.inf
        for rows in (self._by_user, self._by_item):
            for start, stop in row_ranges(rows.offsets, _CHECKED_AT_ONCE):
                offsets = rows.offsets[start : stop + 1]
                if not sparse.rows_are_valid(offsets, rows.indices, rows.n_columns, thread_count(None)):
                    raise self._damaged("an index is out of range or out of order")
                for numbers in rows.entry_arrays[1:] if offsets[0] < offsets[-1] else ():
                    piece = numbers[offsets[0] : offsets[-1]]
                    low, high = float(piece.min()), float(piece.max())
                    if not math.isfinite(low + high) or (numbers is rows.weights and low < 0):
                        raise self._damaged("a value or a weight is not valid")
                    lowest = min(lowest, low) if numbers is rows.values else lowest
        return lowest + self._facts["origin"]

    def check_rule(self, rule: str | None) -> None:
        """Refuse a rule for repeated pairs that would have given other entries."""
        if rule not in (None, self.duplicates) and self._facts["repeats"]:
            raise ValueError(
                f"the store {self.path} merged {self._facts['repeats']:,} repeated rows by the rule "
                f"{self.duplicates!r}, but {rule!r} is wanted here: prepare it again with "
                f"--duplicates {rule}, or with --duplicates {self.duplicates} to use that for every method"
            )

    def to_matrix(self, default_duplicates: str, n_threads: int) -> Matrix:
        """As `Interactions.to_matrix`, with both orientations as read-only memory maps."""
        check_choice("default_duplicates", default_duplicates, ("last", "sum"))
        if not self._facts["duplicates_chosen"]:
            self.check_rule(default_duplicates)
        lowest, origin = self._lowest, self._facts["origin"]
        if default_duplicates == "sum" and lowest < 0:
            raise ValueError(
                f"the store {self.path} holds the value {lowest:g}, but a count cannot be negative"
            )
        if default_duplicates == "sum" and (lowest == 0 or origin):
            raise ValueError(
                f"the store {self.path} was prepared as ratings, in which 0 is a known value: "
                "prepare it again with --implicit to use them as counts"
            )
        if default_duplicates == "last" and self._facts["dropped_zeros"]:
            raise ValueError(
                f"the store {self.path} was prepared as counts, without its zeros: "
                "prepare it again with --ratings to use them as ratings"
            )
        return Matrix(self.user_index, self.item_index, self._by_user, origin, self._by_item)

    def load(self) -> Interactions:
        """All entries in memory, by user and then item, without times."""
        require_memory(20 * len(self), f"loading the store {self.path}")
        self._lowest  # noqa: B018
        rows, origin = self._by_user, self._facts["origin"]
        values = narrowed(rows.values.astype(np.float64) + origin, "value") if origin else rows.values
        return Interactions(
            self.user_index, self.item_index, row_numbers(rows.offsets), rows.indices, values, rows.weights,
            columns=self.columns, skipped=self.skipped, is_implicit=self.is_implicit, layout=self.layout,
            notes=self.notes,
        )  # fmt: skip
