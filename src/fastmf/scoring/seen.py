"""Who saw what."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.top import Codes, Exclusions
from fastmf.data.matrix import offsets_of


@dataclass(frozen=True, eq=False)
class Seen:
    """User u has seen items[offsets[u]:offsets[u + 1]], which ascend."""

    offsets: NDArray[np.int64]
    items: Codes

    @classmethod
    def of_pairs(cls, users: Codes, items: Codes, n_users: int) -> "Seen":
        """Pairs with a -1 are left out, and repeats count once."""
        valid = (users >= 0) & (items >= 0)
        keys = np.sort(users[valid].astype(np.int64) << 32 | items[valid])
        keys = keys[np.diff(keys, prepend=-1) != 0]
        return cls(offsets_of(np.bincount(keys >> 32, minlength=n_users)), keys.astype(np.int32))

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def exclusions(self, users: Codes) -> Exclusions:
        # For user -1 the run starts at the last offset and stops at the first: it is empty.
        return Exclusions(self.offsets[users], self.offsets[users + 1], self.items)

    def pairs(self, users: NDArray[np.integer]) -> tuple[Codes, Codes]:
        """For each item that one of `users` has seen: the position in `users`, and the item."""
        counts = (self.offsets[users + 1] - self.offsets[users]).clip(0)
        places = np.repeat(self.offsets[users] - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
        return np.repeat(np.arange(len(users), dtype=np.int32), counts), self.items[places]

    def renumbered(self, users: Codes, items: Codes, n_users: int) -> "Seen":
        """User u becomes users[u] and item i becomes items[i]; both ascend."""
        counts = np.zeros(n_users, np.int64)
        counts[users] = self.counts
        return Seen(offsets_of(counts), self.items if items[-1] == len(items) - 1 else items[self.items])

    def extended(self, users: Codes, items: Codes) -> "Seen":
        """With these pairs too. The work beyond one copy follows the users concerned."""
        touched = np.unique(users[users >= 0])
        old_users, old_items = self.pairs(touched)
        new_users = np.where(users >= 0, np.searchsorted(touched, users), -1).astype(np.int32)
        merged = Seen.of_pairs(np.r_[old_users, new_users], np.r_[old_items, items], len(touched))
        counts = self.counts
        counts[touched] = merged.counts
        # Consecutive touched users form runs, which alternate with runs that stay as they are.
        edges = np.r_[np.flatnonzero(np.diff(touched, prepend=-2) != 1), len(touched)]
        pieces, done = [], 0
        for first, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            pieces.append(self.items[done : self.offsets[touched[first]]])
            pieces.append(merged.items[merged.offsets[first] : merged.offsets[stop]])
            done = self.offsets[touched[stop - 1] + 1]
        return Seen(offsets_of(counts), np.concatenate([*pieces, self.items[done:]]))

    def without(self, other: "Seen") -> "Seen":
        """Less the pairs of `other`, which may have fewer users."""
        if len(other.items) == 0:
            return self
        users = np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.counts)
        last = len(other.offsets) - 1
        place, stop = other.offsets[users.clip(max=last)], other.offsets[(users + 1).clip(max=last)]
        # All pairs bisect their user's items together.
        for power in reversed(range(int((stop - place).max(initial=0)).bit_length())):
            probe = place + (1 << power)
            place = np.where(
                (probe < stop) & (other.items.take(probe, mode="clip") <= self.items), probe, place
            )
        fresh = (place == stop) | (other.items.take(place, mode="clip") != self.items)
        return Seen(offsets_of(np.bincount(users[fresh], minlength=len(self.offsets) - 1)), self.items[fresh])
