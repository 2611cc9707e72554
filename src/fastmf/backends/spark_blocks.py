"""What Spark's executors do to make blocks of compressed rows out of a DataFrame.

A fault in the data is passed on as a value. Raised, it would be tried again and reach the user wrapped in
a Java stack trace.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmf._system.threads import thread_count
from fastmf.data.compressing import Grouped
from fastmf.data.ids.encoding import Encoder
from fastmf.data.ids.index import Ids, id_array
from fastmf.data.interactions import Interactions, describe_pair
from fastmf.data.matrix import Rows, offsets_of
from fastmf.data.read.entries import ids_of
from fastmf.data.read.spark_frames import in_pieces, interactions_of

if TYPE_CHECKING:
    import pyarrow as pa

Arrays = dict[str, NDArray[Any]]  # "row", "column", "value" and perhaps "weight" and "time"
Counts = NDArray[np.int64]
Fault = ValueError | TypeError


def as_cells(things: list[Any]) -> "pa.Array":
    import pyarrow as pa

    data = [pickle.dumps(thing, pickle.HIGHEST_PROTOCOL) for thing in things]
    offsets = offsets_of(np.array([len(cell) for cell in data], np.int64)).astype(np.int32)
    return pa.Array.from_buffers(
        pa.binary(), len(data), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(data))]
    )


def checked_pieces(
    batches: Iterable["pa.RecordBatch"], columns: dict[str, str], are_counts: bool
) -> Iterator["pa.RecordBatch"]:
    """A partition as cells that each hold `Interactions` with ids of their own, or a fault."""
    import pyarrow as pa

    for piece in in_pieces(batches):
        try:
            data: Interactions | Fault = (read := interactions_of(piece, columns))
            if are_counts and not read.nets_returns and read.values.min(initial=0) < 0:
                at = int(read.values.argmin())
                pair = describe_pair(
                    read.user_index, read.item_index, read.user_codes[at], read.item_codes[at]
                )
                raise ValueError(f"{pair} have the value {read.values[at]:g}, but a count cannot be negative")
        except (ValueError, TypeError) as fault:
            data = fault
        yield pa.RecordBatch.from_arrays([as_cells([data])], ["piece"])


@dataclass(frozen=True, eq=False)
class Census:
    """The distinct users and items of some pieces, how many rows each has, and the range of the values."""

    ids: list[Ids]
    counts: list[Counts]
    low: float
    high: float

    @classmethod
    def of(cls, data: Interactions | Fault) -> "Census | Fault | None":
        if isinstance(data, Exception) or len(data) == 0:
            return data if isinstance(data, Exception) else None
        counts = [np.bincount(codes) for codes in (data.user_codes, data.item_codes)]
        return cls(
            [data.user_index, data.item_index], counts, float(data.values.min()), float(data.values.max())
        )


def added(one: Any, other: Any) -> Any:
    """The sum of two results of `Census.of`."""
    if not (isinstance(one, Census) and isinstance(other, Census)):
        return other if one is None or isinstance(other, Exception) else one
    all_ids, all_counts = [], []
    for side in range(2):
        encoder = Encoder()
        codes = [encoder.add(ids_of(id_array(part.ids[side], ""), "", None, False)) for part in (one, other)]
        ids, final = encoder.finish()
        counts = np.zeros(len(ids), np.int64)
        for part, provisional in zip((one, other), codes, strict=True):
            counts[final[provisional]] += part.counts[side]
        all_ids.append(ids)
        all_counts.append(counts)
    return Census(all_ids, all_counts, min(one.low, other.low), max(one.high, other.high))


def dealt(entries: Arrays, cuts: Counts) -> Iterator[tuple[int, Arrays]]:
    """Every block with its share of the entries, whose rows then count from the block's first."""
    blocks = np.repeat(np.arange(len(cuts) - 1, dtype=np.uint16), np.diff(cuts)).take(entries["row"])
    order, bounds = (
        np.argsort(blocks, kind="stable"),
        offsets_of(np.bincount(blocks, minlength=len(cuts) - 1)),
    )
    for block, (start, stop) in enumerate(pairwise(bounds)):
        share = {name: array.take(order[start:stop]) for name, array in entries.items()}
        share["row"] -= int(cuts[block])
        yield block, share


def by_user(data: Interactions, ids: list[Ids], cuts: Counts) -> Iterator[tuple[int, Arrays]]:
    entries: dict[str, Any] = {"value": data.values, "weight": data.weights, "time": data.times}
    own = (data.user_index, data.user_codes, "row"), (data.item_index, data.item_codes, "column")
    for index, (own_index, codes, name) in zip(ids, own, strict=True):
        # Decimals are integers in one piece and text in all, if another piece has one too long for 64 bits.
        final = index.locate(ids_of(id_array(own_index, ""), "", index.kind, False), "")
        if final.min(initial=0) < 0:
            raise ValueError(CHANGED)
        entries[name] = final.take(codes)
    return dealt({name: array for name, array in entries.items() if array is not None}, cuts)


CHANGED = (
    "the DataFrame gave other rows when Spark computed it again: write it out, and fit on what is read back"
)


@dataclass(frozen=True, eq=False)
class Block:
    """The rows of one side from `start` on."""

    start: int
    rows: Rows
    digest: int  # shows whether a block that was lost has been rebuilt as it was

    @classmethod
    def of(cls, start: int, rows: Rows) -> "Block":
        digest = xxhash.xxh3_64(rows.offsets.data)
        for array in rows.entry_arrays:
            digest.update(array.data)
        return cls(start, rows, digest.intdigest())

    @property
    def run(self) -> slice:
        return slice(self.start, self.start + len(self.rows))

    def row_codes(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(self.run.start, self.run.stop, dtype=np.int32), self.rows.counts)

    def by_column(self, cuts: Counts) -> Iterator[tuple[int, Arrays]]:
        arrays = [self.row_codes(), *self.rows.entry_arrays]
        return dealt(dict(zip(("column", "row", "value", "weight"), arrays, strict=False)), cuts)


def _grouped(shares: Iterable[tuple[int, Arrays]], n_rows: int, n_columns: int) -> tuple[Arrays, Grouped]:
    pieces = [share for _, share in shares]
    entries = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    return entries, Grouped.of(entries["row"], entries["column"], (n_rows, n_columns), thread_count(None))


def item_block(index: int, shares: Iterable[tuple[int, Arrays]], cuts: Counts, n_users: int) -> list[Block]:
    entries, grouped = _grouped(shares, cuts[index + 1] - cuts[index], n_users)
    rows = grouped.merged(entries["value"], entries.get("weight"), None, n_threads=thread_count(None))
    return [Block.of(int(cuts[index]), rows)]


def user_block(
    index: int, shares: Iterable[tuple[int, Arrays]], cuts: Counts, ids: list[Ids], rule: str, **merging: Any
) -> list[Block | Fault]:
    start = int(cuts[index])
    entries, grouped = _grouped(shares, cuts[index + 1] - start, len(ids[1]))
    if len(undecided := _undecided(entries, grouped, rule)):
        pair = describe_pair(
            ids[0], ids[1], entries["row"][undecided[0]] + start, entries["column"][undecided[0]]
        )
        if rule == "error":
            return [ValueError(f'{pair} appear more than once, and duplicates="error"')]
        advice = (
            'choose duplicates="mean"' if rule == "max" else 'give time= or duplicates="mean", "max" or "sum"'
        )
        return [
            ValueError(
                f'{pair} have different rows of which none is the "{rule}" one, '
                f"since rows on Spark have no order: {advice} in fastmf.read"
            )
        ]
    numbers = entries["value"], entries.get("weight"), entries.get("time")
    try:
        return [Block.of(start, grouped.merged(*numbers, rule=rule, n_threads=thread_count(None), **merging))]
    except ValueError as fault:
        return [fault]


def _undecided(entries: Arrays, grouped: Grouped, rule: str) -> NDArray[np.uint32]:
    """The positions of repeats that `rule` forbids, or among which only the rows' order could choose."""
    repeats = grouped.repeats()
    if rule in ("sum", "mean") or not repeats.any():
        return grouped.positions[:0]
    if rule == "error":
        return grouped.positions[repeats]
    involved = repeats | np.roll(repeats, -1)
    positions, firsts = grouped.positions[involved], ~repeats[involved]
    pairs = np.cumsum(firsts) - 1
    if (key := entries.get("value" if rule == "max" else "time")) is not None:
        key = key[positions]
        key = (
            np.nan_to_num(key, nan=-np.inf) if key.dtype.kind == "f" else key
        )  # An unknown time is earliest.
        tied = (
            key
            == (np.minimum if rule == "first" else np.maximum).reduceat(key, np.flatnonzero(firsts))[pairs]
        )
        positions, pairs = positions[tied], pairs[tied]
    numbers = [entries[name][positions] for name in ("value", "weight") if name in entries]
    differs = np.any([array[1:] != array[:-1] for array in numbers], axis=0)
    return positions[1:][differs & (pairs[1:] == pairs[:-1])]
