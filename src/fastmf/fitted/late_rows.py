"""The entries of users and items that came after the fit.

A model holds no values of its fit. It keeps these, so that such a row is always solved from all that it has
been given, however that was spread over the calls to `fold_in`.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Codes, Doubles, Floats, Indices, Mask
from fastmf.data.matrix import Rows, offsets_of
from fastmf.fitted.growth import Growth
from fastmf.fitted.records import require_shape
from fastmf.fitted.scorer import Histories


@dataclass(frozen=True, eq=False)
class Entries:
    """In the order of users and items."""

    users: Codes
    items: Codes
    values: Doubles
    weights: Floats

    @classmethod
    def of(cls, given: Histories) -> "Entries":
        rows = given.rows
        weights = np.ones(len(rows.values), np.float32) if rows.weights is None else rows.weights
        return cls(np.repeat(given.users, rows.counts), rows.indices, given.values, weights)

    def take(self, chosen: Indices | Mask) -> "Entries":
        return Entries(self.users[chosen], self.items[chosen], self.values[chosen], self.weights[chosen])

    def over(self, older: "Entries") -> "Entries":
        """Both, and of a pair that both have, this one's."""
        both = Entries(
            *(np.concatenate(pair) for pair in zip(vars(self).values(), vars(older).values(), strict=True))
        )
        return both.take(np.unique(both.users.astype(np.int64) << 32 | both.items, return_index=True)[1])

    def rows(self, side: int, codes: Codes, n_columns: int, origin: float) -> Rows:
        """Of these ascending users or items."""
        owners, columns = (self.users, self.items) if side == USERS else (self.items, self.users)
        chosen = np.flatnonzero(np.isin(owners, codes))
        chosen = chosen[np.argsort(owners[chosen], kind="stable")]
        counts = np.bincount(np.searchsorted(codes, owners[chosen]), minlength=len(codes))
        weights = None if (self.weights == 1).all() else self.weights[chosen]
        values = (self.values[chosen] - origin).astype(np.float32)
        return Rows(offsets_of(counts), columns[chosen], values, weights, n_columns)


@dataclass(frozen=True, eq=False)
class LateRows:
    users: Mask
    items: Mask
    entries: Entries

    def grown(self, users: Growth, items: Growth) -> "LateRows":
        entries = self.entries
        entries = replace(
            entries, users=users.renumbered(entries.users), items=items.renumbered(entries.items)
        )
        return LateRows(users.spread(self.users), items.spread(self.items), entries)

    def check(self, shape: tuple[int, int]) -> None:
        entries = self.entries
        require_shape(self.users, shape[USERS])
        require_shape(self.items, shape[ITEMS])
        for column in vars(entries).values():
            require_shape(column, len(entries.users))
        for codes, n_rows in zip((entries.users, entries.items), shape, strict=True):
            if codes.view(np.uint32).max(initial=0) >= n_rows:
                raise ValueError("an index is out of range")
