"""How "auto" is chosen: hold some entries out, and follow a warm-started path while they improve."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import sparse
from fastmf.backends.base import Backend
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import Doubles, Longs
from fastmf.data.matrix import Rows, offsets_of
from fastmf.fitted.catalog import Catalog
from fastmf.selection.holdout import Holdout

MIN_ENTRIES = 100  # With fewer, a holdout says nothing. Ratings of weight 0 do not count.
MIN_COPY = 4  # entries, from which on equal rows are taken for copies


def usual_limit(counts: Longs) -> float:
    """A row with more entries than this, such as a crawler's, says nothing of the others."""
    return 10 * float(np.quantile(counts[counts > 0], 0.99, method="lower"))


def _scrambled(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's mixing"""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        numbers = (numbers ^ numbers >> np.uint64(29)) * np.uint64(factor)
    return numbers >> np.uint64(16)


def held_entries(rows: Rows, most: int, seed: int) -> Longs:
    """The ascending positions of a random tenth of the entries, but at most `most`.

    A row's draws follow from its items, so that a user who appears under two ids loses the same items twice.
    Otherwise one copy would give away the other's, and learning by heart would look best.
    """
    users = np.flatnonzero(rows.counts)
    starts, counts = rows.offsets[users], rows.counts[users]
    keys = _scrambled(counts.astype(np.uint64) + np.uint64(seed))
    for share in (0, 0.5, 1):
        keys = _scrambled(
            keys + rows.indices[starts + (share * (counts - 1)).astype(np.int64)].astype(np.uint64)
        )
    short = counts < MIN_COPY  # These are alike by chance.
    keys[short] = _scrambled(keys[short] + users[short].astype(np.uint64))

    usual_counts = counts.clip(max=usual_limit(counts))
    rounding = keys / 2.0**48
    n_draws = (usual_counts * min(0.1, most / usual_counts.sum()) + rounding).astype(np.int64)
    if not n_draws.any():
        n_draws[counts.argmax()] = 1
    owners = np.repeat(np.arange(len(users)), n_draws)
    draws = np.arange(len(owners)) - offsets_of(n_draws)[owners]
    random = _scrambled(keys[owners] + draws.astype(np.uint64)).astype(np.int64)
    drawn = np.sort(starts[owners] + random % counts[owners])
    return drawn[np.diff(drawn, prepend=-1) > 0][:most]  # `np.unique` takes ten times as long.


@contextmanager
def holding_out(
    backend: Backend, max_entries: int, max_held: int, implicit: bool, seed: int
) -> Iterator[tuple[CpuBackend, Holdout]]:
    """A sample of the users, as a back end without a tenth of its entries, and that tenth.

    The entries are taken out in place and put back afterwards, since a copy would double a fit's memory.
    """
    matrix = backend.sample(max_entries, seed)
    backend.release()
    rows, total = matrix.by_user, len(matrix.by_user.indices)
    held = held_entries(rows, max_held, seed)
    n_kept = total - len(held)
    users = (np.searchsorted(rows.offsets, held, "right") - 1).astype(np.int32)
    items, values = rows.indices[held], rows.values[held].astype(np.float64) + matrix.origin
    held_weights = None if rows.weights is None else rows.weights[held]

    # The runs between held entries start at `apart`, and at `closed` once the gaps are closed.
    apart = np.r_[0, held + 1]
    closed = np.r_[0, held - np.arange(len(held)), n_kept]
    arrays = rows.entry_arrays
    saved = [array[held] for array in arrays]
    for array in arrays:
        sparse.copy_rows(array.view(np.int32), apart, closed, array.view(np.int32))
    offsets = rows.offsets - np.searchsorted(held, rows.offsets)
    weights = None if rows.weights is None else rows.weights[:n_kept]
    kept = Rows(offsets, rows.indices[:n_kept], rows.values[:n_kept], weights, rows.n_columns)
    inner = CpuBackend(replace(matrix, by_user=kept, by_item=None), backend.n_threads)
    try:
        catalog = Catalog.of(inner, implicit)
        yield inner, Holdout(catalog, users, items, values, held_weights, catalog.seen, backend.n_threads)
    finally:
        inner.release()
        for array, entries in zip(arrays, saved, strict=True):
            sparse.spread_rows(array.view(np.int32), closed, apart)
            array[held] = entries


def beats(scores: Doubles, others: Doubles, standard_errors: float) -> bool:
    """Whether `scores` of the same held-out cases are higher than `others` by more than chance."""
    gains = scores - others
    return bool(gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5)


def follow_path(
    cost: Callable[[float], float],
    start: float,
    ratio: float,
    max_steps: int,
    margin: float,
    least_gain: float = -np.inf,
) -> float:
    """Try start, start × ratio, ... until the cost is `margin` above its best. Return the best.

    Once the path has gained that margin, a step that gains less than `least_gain` ends it too.
    The best lies between steps: it is the low point of a parabola through three, on a log scale.
    """
    costs: list[float] = []
    for step in range(max_steps):
        costs.append(cost(start * ratio**step))
        size = abs(min(costs))
        if costs[-1] > min(costs) + margin * size:
            break
        if costs[0] > min(costs) + margin * size and costs[-2] - costs[-1] < least_gain * size:
            break
    best, shift = int(np.argmin(costs)), 0.0
    if 0 < best < len(costs) - 1:
        before, at, after = costs[best - 1 : best + 2]
        shift = 0.5 * (before - after) / (before - 2 * at + after)
    return start * ratio ** (best + shift)
