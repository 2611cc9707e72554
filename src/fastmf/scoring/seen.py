"""Who saw what."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import sorted_rows, sparse
from fastmf.backends.top import Codes, Exclusions
from fastmf.data.matrix import offsets_of, row_numbers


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
        return row_numbers(self.offsets)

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

    def with_pairs(self, users: Codes, items: Codes) -> "Seen":
        return Amended(self, Seen.of_pairs(users, items, len(self.offsets) - 1))

    def with_new_users(self, before: Codes) -> "Seen":
        """With a user who has seen nothing inserted before each of these users. The items are not copied."""
        return Seen(np.insert(self.offsets, before, self.offsets[before]), self.items)

    def with_new_items(self, before: Codes, n_items: int) -> "Seen":
        """With an item that nobody has seen inserted before each of these. There were `n_items`."""
        if before[0] == n_items:
            return self
        codes = np.arange(n_items, dtype=np.int32)
        codes += np.searchsorted(before, codes, "right").astype(np.int32)
        return Seen(self.offsets, codes[self.items])


class Amended(Seen):
    """The pairs of `base` and those of `added`, which have the same users.

    They are merged only if all are asked for, so that folding in a few users does not copy everyone's items.
    """

    def __init__(self, base: Seen, added: Seen) -> None:
        self.base, self.added = base, added

    def __reduce__(self) -> tuple[Any, ...]:
        return Amended, (self.base, self.added)  # without the merged copy

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.int64], Codes]:  # type: ignore[override]
        return self.base.union(self.added)._arrays

    def of(self, users: Codes) -> Seen:
        return self.base.of(users).union(self.added.of(users))

    def exclusions(self, users: Codes) -> Exclusions:
        own = self.of(users)
        return Exclusions(own.offsets[:-1], own.offsets[1:], own.items)

    def with_pairs(self, users: Codes, items: Codes) -> Seen:
        more = Seen.of_pairs(users, items, len(self.added.offsets) - 1)
        return Amended(self.base, self.added.union(more))

    def with_new_users(self, before: Codes) -> Seen:
        return Amended(self.base.with_new_users(before), self.added.with_new_users(before))

    def with_new_items(self, before: Codes, n_items: int) -> Seen:
        return Amended(self.base.with_new_items(before, n_items), self.added.with_new_items(before, n_items))
