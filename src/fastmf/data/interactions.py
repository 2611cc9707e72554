"""Ratings, clicks or plays, with their ids encoded."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmf._system.checks import check_choice, check_integer, check_number
from fastmf._system.limits import require_memory
from fastmf._system.threads import ENTRY_WORK, useful_threads
from fastmf.data.arrays import Arrays, to_arrow
from fastmf.data.compressing import Grouped, choose_origin, compressed, pairs_ascend
from fastmf.data.ids.index import Ids
from fastmf.data.matrix import Matrix, Rows
from fastmf.data.parallel import in_parallel
from fastmf.data.read.columns import names_counts
from fastmf.data.splits import Pairs, separated

if TYPE_CHECKING:
    import pyarrow as pa


def describe_pair(users: Ids, items: Ids, user_code: int, item_code: int) -> str:
    return f"user {users.take([user_code])[0].as_py()!r} and item {items.take([item_code])[0].as_py()!r}"


class Described:
    """What interactions tell about themselves, in memory or in a store."""

    user_index: Ids
    item_index: Ids
    columns: dict[str, str]
    skipped: int

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def user_ids(self) -> NDArray[Any]:
        """The distinct users, in ascending order."""
        return self.user_index.to_numpy()

    @property
    def item_ids(self) -> NDArray[Any]:
        """The distinct items, in ascending order."""
        return self.item_index.to_numpy()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_index), len(self.item_index)

    @property
    def is_implicit(self) -> bool:
        """Whether there was no value column, or one named like a count."""
        return names_counts(self.columns.get("value"))

    def summary(self) -> str:
        """One line: the sizes, the columns that were taken and the rows that were not."""
        taken = ", ".join(f"{role}={name!r}" for role, name in self.columns.items())
        skipped = f"; {self.skipped:,} rows without a value were skipped" if self.skipped else ""
        return f"{len(self):,} entries, {self.shape[0]:,} users, {self.shape[1]:,} items ({taken}){skipped}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary()}>"


@dataclass(frozen=True, eq=False, repr=False)
class Interactions(Described):
    """Entries of a users × items matrix, in the order in which `fastmf.read` found them.

    Entry e says that `user_ids[user_codes[e]]` gave `values[e]` to `item_ids[item_codes[e]]`.
    `weights` and `times` are (n,) arrays too, or None; dates are seconds since 1970.

    >>> import fastmf
    >>> data = fastmf.read({"user": ["ann", "bo", "bo"], "item": [17, 17, 42], "rating": [4, 5, 3]})
    >>> len(data), data.shape
    (3, (2, 2))
    """

    user_index: Ids
    item_index: Ids
    user_codes: NDArray[np.int32]
    item_codes: NDArray[np.int32]
    values: NDArray[Any]
    weights: NDArray[np.float32] | None = None
    times: NDArray[Any] | None = None
    duplicates: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    skipped: int = 0
    _by_item: Rows | None = None  # The same entries, where a borrowed CSC matrix has them so.

    def __len__(self) -> int:
        return len(self.values)

    def take(self, entries: Any) -> "Interactions":
        """The entries at these positions, or where this mask is true. All ids are kept, used or not."""
        entries = np.asarray(entries)
        if entries.ndim != 1 or (entries.dtype == bool and len(entries) != len(self)):
            raise ValueError(f"expected positions or a mask of shape ({len(self)},), not {entries.shape}")
        positions = np.flatnonzero(entries) if entries.dtype == bool or len(entries) == 0 else entries
        return self._with(array.take(positions) for array in self._arrays.values())

    @property
    def _arrays(self) -> Arrays:
        names = ("user_codes", "item_codes", "values", "weights", "times")
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    def _with(self, arrays: Iterable[Any]) -> "Interactions":
        return replace(self, **dict(zip(self._arrays, arrays, strict=True)), skipped=0, _by_item=None)

    def to_arrow(self) -> "pa.Table":
        """A table of user, item, value and, where there are any, weight and time."""
        import pyarrow as pa

        ids = {"user": self.user_index.take(self.user_codes), "item": self.item_index.take(self.item_codes)}
        numbers = {"value": self.values, "weight": self.weights, "time": self.times}
        columns = ids | {name: to_arrow(array) for name, array in numbers.items() if array is not None}
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def split(
        self, fraction: float = 0.2, by: str = "random", random_state: int | None = 0
    ) -> tuple["Interactions", "Interactions"]:
        """(train, test), with `fraction` of the distinct pairs in test.

        `by` is "random", "user" (that share of each user's pairs) or "time" (the latest pairs).
        """
        check_choice("by", by, ("random", "user", "time"))
        if check_number("fraction", fraction, positive=True) >= 1:
            raise ValueError(f"fraction must be between 0 and 1, not {fraction}")
        pairs, rng = Pairs(self), np.random.default_rng(random_state)
        if by == "time":
            held = pairs.latest(fraction)
        else:
            held = pairs.of_each_user(fraction, rng) if by == "user" else pairs.at_random(fraction, rng)
        jobs = (partial(separated, array, held) for array in self._arrays.values())
        train, test = zip(*in_parallel(jobs, useful_threads(ENTRY_WORK * len(self))), strict=True)
        return self._with(train), self._with(test)

    def folds(self, k: int, random_state: int | None = 0) -> NDArray[np.int32]:
        """Each entry's fold, from 0 to k - 1. The folds hold equally many distinct pairs."""
        return Pairs(self).folds(
            check_integer("the number of folds", k, 2), np.random.default_rng(random_state)
        )

    def to_matrix(self, default_duplicates: str, n_threads: int) -> Matrix:
        """One entry per pair. The default is "last" for ratings, and "sum" for counts, which drops zeros."""
        check_choice("default_duplicates", default_duplicates, ("last", "sum"))
        rule, counts = self.duplicates or default_duplicates, default_duplicates == "sum"
        require_memory(20 * len(self) + 24 * self.shape[0], f"a matrix of {len(self):,} entries")
        low, high = (float(self.values.min()), float(self.values.max())) if len(self) else (0.0, 0.0)
        if counts and low < 0:
            row = int((self.values < 0).argmax())
            cause = f"have the value {self.values[row]:g} in row {row}, but a count cannot be negative"
            raise self._fault(row, cause)
        origin = 0.0 if counts else choose_origin(low, high, rule)
        users, items, drop_zeros = self.user_codes, self.item_codes, counts and low == 0
        if self._by_item is not None and not (origin or drop_zeros):
            return Matrix(
                self.user_index, self.item_index, self._by_item.transposed(n_threads), 0.0, self._by_item
            )
        if not drop_zeros and pairs_ascend(users, items, n_threads):
            by_user = compressed(users, items, self.values, self.weights, self.shape, origin, n_threads)
        else:
            grouped = Grouped.of(users, items, self.shape, n_threads)
            if rule == "error" and (repeats := grouped.repeats()).any():
                row = int(grouped.positions[repeats].min())
                raise self._fault(row, f'appear again in row {row}, and duplicates="error"')
            numbers = self.values, self.weights, self.times
            by_user = grouped.merged(
                *numbers, rule=rule, origin=origin, drop_zeros=drop_zeros, n_threads=n_threads
            )
        return Matrix(self.user_index, self.item_index, by_user, origin)

    def _fault(self, row: int, cause: str) -> ValueError:
        pair = describe_pair(self.user_index, self.item_index, self.user_codes[row], self.item_codes[row])
        return ValueError(f"{pair} {cause}")
