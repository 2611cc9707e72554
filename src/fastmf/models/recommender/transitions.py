"""Which items follow which in the users' events."""

import numpy as np

from fastmf._kernels import links as kernels
from fastmf._kernels import sparse
from fastmf.backends.dense import Floats
from fastmf.data.matrix import planned
from fastmf.data.timeline import Timeline
from fastmf.fitted.links import Links
from fastmf.models.partners import Keys, strongest_partners


class Transitions:
    def __init__(self, events: Timeline, n_items: int, n_threads: int, verbose: bool | None) -> None:
        """Lists each item's events."""
        self.events, self.n_threads, self.verbose = events, n_threads, verbose
        self.item_offsets, cursors = planned(events.items, n_items, n_threads)
        self.users = np.empty(len(events.items), np.int32)
        self.positions = np.empty(len(events.items), np.uint32)
        sparse.group(events.items, events.users, cursors, self.users, self.positions)
        self.scales = np.maximum(np.diff(self.item_offsets), 1).astype(np.float32) ** -0.5

    def within(self, steps: int, backward: float, n: int) -> Links:
        """Each item's `n` strongest links T[i, j] = Σ 1 / gap / √(i's events × j's events).

        The sum is over the times that j came at most `steps` after i and, times `backward`, before it.
        """
        after = np.reciprocal(np.arange(1, steps + 1, dtype=np.float32))
        before = after * np.float32(backward) if backward else after[:0]

        def count(first: int, keys: Keys, totals: Floats, met: Keys, threads: int) -> None:
            kernels.transition_keys(
                first, self.item_offsets, self.users, self.positions, self.events.offsets, self.events.items,
                after, before, self.scales, keys, totals, met, threads,
            )  # fmt: skip

        links = strongest_partners(count, self.item_offsets, n, self.n_threads, "transitions", self.verbose)
        return Links(links.offsets, links.targets, links.weights * self.scales[links.sources])
