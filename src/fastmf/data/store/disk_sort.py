"""Sorting more entries than memory holds: scatter them by row range on disk, then take each range in turn."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Arrays
from fastmf.data.matrix import offsets_of, row_ranges


def _nameless_file(folder: Path) -> IO[bytes]:
    """Arrays go past the buffer, which would otherwise take 128 kB of the memory limit for each file."""
    return tempfile.TemporaryFile(dir=folder, buffering=4096)


class Spill:
    """Batches of arrays in a file without a name, which therefore goes even if the process is killed."""

    def __init__(self, folder: Path) -> None:
        self._file = _nameless_file(folder)
        self._batches: list[tuple[int, dict[str, np.dtype[np.number]]]] = []  # Their lengths and types.

    def close(self) -> None:
        self._file.close()

    def append(self, batch: Arrays) -> None:
        types = {name: array.dtype for name, array in batch.items()}
        if self._batches and types == self._batches[-1][1]:
            types = self._batches[-1][1]  # One copy serves a long run of batches.
        self._batches.append((len(next(iter(batch.values()))), types))
        self._file.writelines(np.ascontiguousarray(array).data for array in batch.values())

    @property
    def dtypes(self) -> dict[str, np.dtype[np.number]]:
        """For each name, a type that holds all its batches."""
        names = self._batches[0][1]
        return {name: np.result_type(*{types[name] for _, types in self._batches}) for name in names}

    def drain(self) -> Iterator[Arrays]:
        with self._file as file:
            file.seek(0)
            for length, types in self._batches:
                yield {name: np.fromfile(file, dtype, length) for name, dtype in types.items()}


def in_row_ranges(
    batches: Iterable[Arrays],
    key: str,
    counts: NDArray[np.int64],
    dtypes: dict[str, np.dtype[np.number]],
    capacity: int,
    folder: Path,
) -> Iterator[tuple[int, int, Arrays]]:
    """(start, stop, the entries with start <= key < stop in their order), about `capacity` entries at a time.

    `counts` says how many entries have each key, and so where on disk each range belongs.
    """
    offsets = offsets_of(counts)
    ranges = row_ranges(offsets, capacity)
    if len(ranges) == 1:
        yield 0, len(counts), _concatenated(list(batches))
        return
    starts, stops = np.array(ranges).T
    range_of_key = np.repeat(np.arange(len(ranges), dtype=np.min_scalar_type(len(ranges))), stops - starts)
    cursors = offsets[starts]
    with ExitStack() as stack:
        files = {name: stack.enter_context(_nameless_file(folder)) for name in dtypes}
        # Small groups sort in cache, but each is cut into one write per range.
        for group in _joined(batches, min(capacity // 2, 4096 * len(ranges))):
            targets = range_of_key.take(group[key])
            order, sizes = np.argsort(targets, kind="stable"), np.bincount(targets, minlength=len(ranges))
            bounds = offsets_of(sizes)
            for name, file in files.items():
                array = group[name].take(order).astype(dtypes[name], copy=False)
                for target in np.flatnonzero(sizes):
                    file.seek(cursors[target] * array.itemsize)
                    file.write(array[bounds[target] : bounds[target + 1]].data)
            cursors += sizes

        def read(name: str, start: int, stop: int) -> NDArray[np.number]:
            files[name].seek(offsets[start] * dtypes[name].itemsize)
            return np.fromfile(files[name], dtypes[name], offsets[stop] - offsets[start])

        for start, stop in ranges:
            yield start, stop, {name: read(name, start, stop) for name in files}


def _joined(batches: Iterable[Arrays], size: int) -> Iterator[Arrays]:
    waiting: list[Arrays] = []
    for batch in batches:
        waiting.append(batch)
        if sum(len(next(iter(one.values()))) for one in waiting) >= size:
            yield _concatenated(waiting)
            waiting.clear()
    if waiting:
        yield _concatenated(waiting)


def _concatenated(batches: list[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
