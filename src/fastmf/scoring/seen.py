"""Who saw what."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import sorted_rows, sparse
from fastmf.backends.top import Codes, Exclusions
from fastmf.data.matrix import offsets_of


class Seen:
    """User u has seen items[offsets[u]:offsets[u + 1]], which ascend. User -1 has seen nothing."""

    def __init__(self, offsets: NDArray[np.int64], items: Codes) -> None:
        self._arrays = offsets, items

    @staticmethod
    def of_pairs(users: Codes, items: Codes, n_users: int) -> "Seen":
        """Pairs with a -1 are left out, and repeats count once."""
        valid = (users >= 0) & (items >= 0)
        keys = np.sort(users[valid].astype(np.int64) << 32 | items[valid])
        keys = keys[np.diff(keys, prepend=-1) != 0]
        return Seen(offsets_of(np.bincount(keys >> 32, minlength=n_users)), keys.astype(np.int32))

    @property
    def offsets(self) -> NDArray[np.int64]:
        return self._arrays[0]

    @property
    def items(self) -> Codes:
        return self._arrays[1]

    @property
    def counts(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def users(self) -> Codes:
        """The user of each of `items`."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.counts)

    def exclusions(self, users: Codes) -> Exclusions:
        # For user -1 the run starts at the last offset and stops at the first: it is empty.
        return Exclusions(self.offsets[users], self.offsets[users + 1], self.items)

    def of(self, users: Codes) -> "Seen":
        """A copy in which users[u] is user u."""
        starts, stops, items = self.exclusions(users)
        offsets = offsets_of(np.maximum(stops - starts, 0))
        copied = np.empty(offsets[-1], np.int32)
        sparse.copy_rows(items, starts, offsets, copied)
        return Seen(offsets, copied)

    def has(self, users: Codes, items: Codes) -> NDArray[np.bool_]:
        found = np.empty(len(users), np.uint8)
        sorted_rows.contains(self.offsets, self.items, users, items, found)
        return found.view(bool)

    def union(self, other: "Seen") -> "Seen":
        """With the pairs of `other`, which has as many users."""
        offsets, items = np.empty_like(self.offsets), np.empty(len(self.items) + len(other.items), np.int32)
        sorted_rows.unite(self.offsets, self.items, other.offsets, other.items, offsets, items)
        return Seen(offsets, items[: offsets[-1]])

    def without(self, other: "Seen") -> "Seen":
        """Less the pairs of `other`, which may have fewer users."""
        kept = ~other.has(self.users, self.items)
        return Seen(offsets_of(kept.view(np.uint8))[self.offsets], self.items[kept])

    def amendable(self) -> "Amended":
        rows = np.arange(len(self.offsets) - 1, dtype=np.int32)
        return Amended(self, rows, Seen(np.zeros_like(self.offsets), rows[:0]))


class Amended(Seen):
    """The pairs of `base`, where user u is rows[u], and those of `added`.

    They are merged only if all are asked for, so that folding in a few users does not copy everyone's items.
    """

    def __init__(self, base: Seen, rows: Codes, added: Seen) -> None:
        self.base, self.rows, self.added = base, rows, added

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.int64], Codes]:  # type: ignore[override]
        return self.base.of(self.rows).union(self.added)._arrays

    def of(self, users: Codes) -> Seen:
        return self.base.of(np.where(users >= 0, self.rows[users], users)).union(self.added.of(users))

    def exclusions(self, users: Codes) -> Exclusions:
        own = self.of(users)
        return Exclusions(own.offsets[:-1], own.offsets[1:], own.items)

    def amendable(self) -> "Amended":
        return self

    def with_pairs(self, users: Codes, items: Codes) -> "Amended":
        return Amended(self.base, self.rows, self.added.union(Seen.of_pairs(users, items, len(self.rows))))

    def with_new_users(self, before: Codes) -> "Amended":
        """With one who has seen nothing before each of these users."""
        offsets = np.insert(self.added.offsets, before, self.added.offsets[before])
        return Amended(self.base, np.insert(self.rows, before, -1), Seen(offsets, self.added.items))

    def with_new_items(self, before: Codes, n_items: int) -> "Amended":
        """With one that nobody has seen before each of these of the `n_items` items."""
        if before[0] == n_items:
            return self
        codes = np.arange(n_items, dtype=np.int32)
        codes += np.searchsorted(before, codes, "right").astype(np.int32)
        base, added = (Seen(part.offsets, codes[part.items]) for part in (self.base, self.added))
        return Amended(base, self.rows, added)
