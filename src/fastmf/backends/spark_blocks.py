"""What Spark's executors do to make blocks of compressed rows out of a DataFrame."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmf._system.threads import thread_count
from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Codes, Floats, Indices, Longs, Mask
from fastmf.data.arrays import Numbers
from fastmf.data.compressing import Grouped
from fastmf.data.ids.encoding import Encoder
from fastmf.data.ids.index import Ids, id_array
from fastmf.data.interactions import Interactions, describe_pair
from fastmf.data.matrix import Rows, offsets_of, row_numbers
from fastmf.data.read.entries import ids_of
from fastmf.data.read.spark_frames import in_pieces, interactions_of

if TYPE_CHECKING:
    import pyarrow as pa


def checked_pieces(
    batches: Iterable["pa.RecordBatch"], columns: dict[str, str], are_counts: bool
) -> Iterator[Interactions]:
    """A partition in pieces that each have ids of their own."""
    for piece in in_pieces(batches):
        data = interactions_of(piece, columns)
        if are_counts and not data.nets_returns and data.values.min(initial=0) < 0:
            at = int(data.values.argmin())
            pair = describe_pair(data.user_index, data.item_index, data.user_codes[at], data.item_codes[at])
            raise ValueError(f"{pair} have the value {data.values[at]:g}, but a count cannot be negative")
        yield data


@dataclass(frozen=True, eq=False)
class Census:
    """The distinct users and items of some pieces, how many rows each has, and the range of the values."""

    ids: tuple[Ids, Ids]
    counts: tuple[Longs, Longs]
    low: float
    high: float
    skipped: int

    @classmethod
    def of(cls, data: Interactions) -> "Census":
        counts = np.bincount(data.user_codes), np.bincount(data.item_codes)
        low, high = (data.values.min(), data.values.max()) if len(data) else (math.inf, -math.inf)
        return cls((data.user_index, data.item_index), counts, float(low), float(high), data.skipped)

    @classmethod
    def total(cls, parts: Iterable["Census"]) -> "Census":
        """It holds one part at a time."""
        tallies = _IdCounter(), _IdCounter()
        low, high, skipped = math.inf, -math.inf, 0
        for part in parts:
            for side in SIDES:
                tallies[side].add(part.ids[side], part.counts[side])
            low, high = min(low, part.low), max(high, part.high)
            skipped += part.skipped
        users, user_counts = tallies[USERS].finish()
        items, item_counts = tallies[ITEMS].finish()
        return cls((users, items), (user_counts, item_counts), low, high, skipped)


class _IdCounter:
    def __init__(self) -> None:
        self._encoder = Encoder()
        self._counts = np.zeros(0, np.int64)  # by provisional code

    def add(self, ids: Ids, counts: Longs) -> None:
        codes = self._encoder.add(ids.sorted)
        if codes.max(initial=-1) >= len(self._counts):
            self._counts = np.pad(self._counts, (0, int(codes.max()) + 1))
        self._counts[codes] += counts

    def finish(self) -> tuple[Ids, Longs]:
        ids, final = self._encoder.finish()
        counts = np.zeros(len(ids), np.int64)
        counts[final] = self._counts[: len(final)]
        return ids, counts


@dataclass(frozen=True, eq=False)
class Share:
    """Entries in any order, as codes. Once they are dealt, their rows count from their block's first."""

    rows: Codes
    columns: Codes
    values: Numbers
    weights: Floats | None = None
    times: Numbers | None = None

    @classmethod
    def of(cls, data: Interactions, users: Ids, items: Ids) -> "Share":
        """By user. An entry whose user or item is not among these is left out."""
        rows = _codes_in(users, data.user_index, "user").take(data.user_codes)
        columns = _codes_in(items, data.item_index, "item").take(data.item_codes)
        share = cls(rows, columns, data.values, data.weights, data.times)
        known = np.minimum(rows, columns) >= 0
        return share if known.all() else share.take(known)

    @classmethod
    def empty(cls) -> "Share":
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def joined(cls, shares: list["Share"]) -> "Share":
        """Empties `shares`, so that their memory is freed."""
        columns = list(zip(*(vars(share).values() for share in shares), strict=True))
        shares.clear()
        arrays = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
        return cls(*arrays)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, entries: Indices | Mask) -> "Share":
        weights = None if self.weights is None else self.weights[entries]
        times = None if self.times is None else self.times[entries]
        return Share(self.rows[entries], self.columns[entries], self.values[entries], weights, times)

    def dealt(self, cuts: Longs) -> Iterator[tuple[int, "Share"]]:
        """Every block with its entries, which keep their order."""
        n_blocks = len(cuts) - 1
        blocks = np.repeat(np.arange(n_blocks, dtype=np.uint16), np.diff(cuts)).take(self.rows)
        order = np.argsort(blocks, kind="stable")
        bounds = offsets_of(np.bincount(blocks, minlength=n_blocks))
        for block, (start, stop) in enumerate(pairwise(bounds)):
            share = self.take(order[start:stop])
            yield block, replace(share, rows=share.rows - np.int32(cuts[block]))


def _codes_in(index: Ids, ids: Ids, role: str) -> Codes:
    # Decimals are integers in one piece and text in all, if another piece has one too long for 64 bits.
    kind = "text" if index.kind == "text" else None
    return index.locate(ids_of(id_array(ids, role), role, kind, False), role)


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

    def by_column(self) -> Share:
        row_codes = row_numbers(self.rows.offsets) + np.int32(self.start)
        return Share(self.rows.indices, row_codes, self.rows.values, self.rows.weights)


class RepeatedPairError(ValueError):
    """Its arguments are the codes of a user and an item. Only the driver has the ids to name them by."""


@dataclass(frozen=True)
class Merging:
    """How a pair's rows become one entry, as in `Grouped.merged`."""

    rule: str = "last"
    origin: float = 0.0
    drop_zeros: bool = False

    def block(self, entries: Share, run: slice, n_columns: int) -> Block:
        n_threads = thread_count(None)
        grouped = Grouped.of(entries.rows, entries.columns, (run.stop - run.start, n_columns), n_threads)
        for at in _undecided(entries, grouped, self.rule)[:1]:
            raise RepeatedPairError(run.start + entries.rows[at], entries.columns[at])
        rows = grouped.merged(
            entries.values, entries.weights, entries.times, **vars(self), n_threads=n_threads
        )
        return Block.of(run.start, rows)

    def complaint(self, pair: str) -> str:
        if self.rule == "error":
            return f'{pair} appear more than once, and duplicates="error"'
        advice = 'give time= or duplicates="mean", "max" or "sum"'
        if self.rule == "max":
            advice = 'choose duplicates="mean"'
        return (
            f'{pair} have different rows of which none is the "{self.rule}" one, '
            f"since rows on Spark have no order: {advice} in fastmf.read"
        )


def _undecided(entries: Share, grouped: Grouped, rule: str) -> NDArray[np.uint32]:
    """The positions of repeats that `rule` forbids, or among which only the rows' order could choose."""
    repeats = grouped.repeats()
    if rule in ("sum", "mean") or not repeats.any():
        return grouped.positions[:0]
    if rule == "error":
        return grouped.positions[repeats]
    involved = repeats | np.roll(repeats, -1)
    positions, firsts = grouped.positions[involved], ~repeats[involved]
    pairs = np.cumsum(firsts) - 1
    deciding = entries.values if rule == "max" else entries.times
    if deciding is not None:
        keys = np.nan_to_num(deciding[positions], nan=-np.inf)  # An unknown time is the earliest.
        extreme = np.minimum if rule == "first" else np.maximum
        tied = keys == extreme.reduceat(keys, np.flatnonzero(firsts))[pairs]
        positions, pairs = positions[tied], pairs[tied]
    numbers = [array[positions] for array in (entries.values, entries.weights) if array is not None]
    differs = np.any([array[1:] != array[:-1] for array in numbers], axis=0)
    return positions[1:][differs & (pairs[1:] == pairs[:-1])]
