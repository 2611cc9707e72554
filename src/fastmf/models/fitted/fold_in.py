"""Folding entries into a fitted model: its users are solved, then its new items, then the users again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastmf._system.progress import progress
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Doubles, slices
from fastmf.backends.top import Codes
from fastmf.data.matrix import Matrix, Rows, offsets_of
from fastmf.models.fitted.extending import BATCH, Extension
from fastmf.models.fitted.row_system import NewRows, RowSystem
from fastmf.scoring.factors import Factors, Side
from fastmf.scoring.seen import Seen


class FoldIn:
    """Writes to `extension`. Unless told to `forget`, it keeps the seen items that `given` leaves out."""

    def __init__(
        self,
        extension: Extension,
        given: Matrix,
        system_of: Callable[[NewRows], RowSystem],
        forget: bool,
        n_threads: int,
    ) -> None:
        self.extension, self.given, self.system_of = extension, given, system_of
        self.forget, self.n_threads = forget, n_threads
        self.users = extension.make_room(USERS, given.users)
        self.items = extension.sides[ITEMS].ids.locate(given.items, "item")
        self.new_items = (self.items < 0) | (extension.sides[ITEMS].counts[self.items] == 0)
        if self.new_items.any():
            self.items = extension.make_room(ITEMS, given.items)
        self.before = extension.factors

    def run(self, verbose: bool | None) -> None:
        rows, extension, old_users = self.given.by_user, self.extension, self.before.users
        of_new_items = np.diff(offsets_of(self.new_items.view(np.uint8)[rows.indices])[rows.offsets])
        # A known user who appears only with new items is there to describe those items.
        changed = np.flatnonzero(rows.counts > of_new_items * (old_users.counts[self.users] > 0))
        if not self.forget and extension.seen is None:
            require_whole_rows(old_users, self.users[changed], rows.counts[changed])
        by_user = replace(rows, indices=self.items[rows.indices])
        passes = [(USERS, by_user, self.users, changed)]
        if of_new_items.any():
            by_item = rows.transposed(self.n_threads)
            by_item = replace(by_item, indices=self.users[by_item.indices])
            passes += [
                (ITEMS, by_item, self.items, np.flatnonzero(self.new_items & (by_item.counts > 0))),
                *passes,
            ]
            # Stand-ins come from the users as they were, however often those are solved.
            earlier = replace(old_users, vectors=old_users.vectors.copy(), biases=old_users.biases.copy())
            self.before = replace(self.before, sides=(earlier, self.before.items))

        with progress("fold in", sum(len(chosen) for *_, chosen in passes), " rows", verbose) as advance:
            for side, all_rows, codes, chosen in passes:
                for run in slices(len(chosen), BATCH):
                    self.solve(side, all_rows.take(chosen[run]), codes[chosen[run]])
                    advance(run.stop - run.start)
                extension.sides[side] = replace(extension.sides[side])  # without what the old values cached
        if extension.seen is not None:
            owners = np.repeat(self.users, rows.counts)
            extension.seen = extension.seen.with_pairs(owners, by_user.indices)

    def solve(self, side: int, rows: Rows, codes: Codes) -> None:
        """Solve this side's rows `codes` from their entries, and write them to the extension."""
        own, other, seen = self.extension.sides[side], self.extension.sides[1 - side], self.extension.seen
        shares = None
        if side == USERS and not self.forget and seen is not None and own.counts[codes].any():
            rows, shares = with_stand_ins(
                rows, codes, seen.of(codes), self.before, self.given, self.n_threads
            )
        rows, neighbors = over_used_columns(rows, len(other.ids))
        new = NewRows(side, rows, own, codes, other, neighbors, self.given.origin, self.n_threads)
        system = self.system_of(new)
        if shares is not None:
            system = system.anchored(self.before.users, codes, shares)
        own.vectors[codes], own.biases[codes] = system.solved(new)
        own.counts[codes], own.known[codes] = rows.counts, True
        for name, array in system.extras.items():
            own.extras[name][codes] = array


def over_used_columns(rows: Rows, n_columns: int) -> tuple[Rows, Codes]:
    """The rows over just the columns that they use, and those columns."""
    used = np.zeros(n_columns, bool)
    used[rows.indices] = True
    columns, places = np.flatnonzero(used).astype(np.int32), np.empty(n_columns, np.int32)
    places[columns] = np.arange(len(columns))
    return replace(rows, indices=places[rows.indices], n_columns=len(columns)), columns


def require_whole_rows(users: Side, codes: Codes, counts: NDArray[np.int64]) -> None:
    for at in np.flatnonzero(counts < users.counts[codes])[:1]:
        user, earlier = users.ids.take(codes[[at]])[0].as_py(), users.counts[codes[at]]
        raise ValueError(
            f"the user {user!r} had {earlier} entries and now has {counts[at]}, and this model does not "
            "hold who saw what: give the user's whole history, or forget the rest with replace=True"
        )


def with_stand_ins(
    rows: Rows, users: Codes, history: Seen, before: Factors, given: Matrix, n_threads: int
) -> tuple[Rows, Doubles | None]:
    """The rows with stand-ins for the items of `history` that they leave out, no longer in ascending order.

    The model holds no values. A stand-in rating is the prediction, a stand-in count a typical one.
    For ratings, also returns the share of each user's history that stand-ins make up.
    """
    missing = history.without(Seen(rows.offsets, rows.indices))
    if len(missing.items) == 0:
        return rows, None
    if before.bounds is None:
        values, shares = np.full(len(missing.items), np.median(given.by_user.values)), None
    else:
        scores = replace(before, bounds=None).predict(users[missing.users], missing.items, n_threads)
        values, shares = (scores - given.origin).astype(np.float32), missing.counts / history.counts.clip(1)
    # The given entries are the fewer, as a rule, so they are the ones inserted.
    starts = np.repeat(missing.offsets[:-1], rows.counts)
    indices = np.insert(missing.items, starts, rows.indices)
    stored = np.insert(values.astype(np.float32), starts, rows.values)
    weights = rows.weights
    if weights is not None:
        weights = np.insert(np.full(len(values), weights.mean()), starts, weights)
    return Rows(rows.offsets + missing.offsets, indices, stored, weights, rows.n_columns), shares
