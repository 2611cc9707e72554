"""A model's factors extended with new users and items, and updated for users whose rows have changed."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf._system.progress import progress
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Doubles, slices
from fastmf.backends.top import Codes
from fastmf.data.ids import Ids
from fastmf.data.matrix import Matrix, Rows, offsets_of
from fastmf.models.folding import NewRows, RowSystem, SystemOf
from fastmf.models.side_features import SideFeatures, cold_slopes
from fastmf.models.training import Fitted
from fastmf.scoring.factors import ROLES, Factors, Side
from fastmf.scoring.seen import Seen

BATCH = 1 << 14  # rows per call of the solver, which bounds the memory of their equations


def with_blank_rows(side: Side, ids: Ids, fresh: Codes) -> Side:
    """A copy for `ids`, which are the side's own but for those with the ascending codes `fresh`."""
    cuts = fresh - np.arange(len(fresh))

    def spread(array: NDArray[Any]) -> NDArray[Any]:
        if len(cuts) > len(array) // 64:
            return np.insert(array, cuts, 0, axis=0)
        blank = np.zeros_like(array[:1])  # A few long copies are several times faster than a scatter.
        return np.concatenate([piece for part in np.split(array, cuts) for piece in (blank, part)][1:])

    vectors, biases, counts, known = map(spread, (side.vectors, side.biases, side.counts, side.known))
    return Side(ids, vectors, biases, counts, known, {name: spread(x) for name, x in side.extras.items()})


class Extension:
    """Old rows keep their values unless they are solved again.

    A side is copied before it is first written to, unless `in_place` says that nobody else holds it.
    """

    def __init__(self, fitted: Fitted, seen: Seen | None, n_threads: int, in_place: bool = False) -> None:
        self.original, self.seen, self.n_threads = fitted, seen, n_threads
        self.sides, self.writable = list(fitted.factors.sides), [in_place, in_place]

    @property
    def factors(self) -> Factors:
        return replace(self.original.factors, sides=(self.sides[USERS], self.sides[ITEMS]))

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.factors, self.original.learned)

    def make_room(self, side: int, ids: Ids) -> Codes:
        """The rows of `ids`, blank for those that are new, on a side that may be written to."""
        old = self.sides[side]
        codes = old.ids.locate(ids, ROLES[side])
        if (new := codes < 0).any():
            both = old.ids.union(ids)
            codes = both.locate(ids, ROLES[side])
            self.sides[side] = with_blank_rows(old, both, codes[new])
            if self.seen is not None:
                places = [np.arange(len(own.ids), dtype=np.int32) for own in self.sides]
                places[side] = np.delete(places[side], codes[new])
                self.seen = self.seen.renumbered(places[USERS], places[ITEMS], len(self.sides[USERS].ids))
        elif not self.writable[side]:
            self.sides[side] = with_blank_rows(old, old.ids, codes[:0])
        self.writable[side] = True
        return codes

    def add_features(self, side: int, features: SideFeatures) -> None:
        """Rows without entries become what their features predict. The others keep them for a later solve."""
        codes, own = self.make_room(side, features.ids), self.sides[side]
        if "features" not in own.extras:
            own.extras["features"] = np.zeros((len(own.ids), features.encoder.width), np.float32)
        own.extras["features"][codes] = features.values
        cold = np.flatnonzero(own.counts[codes] == 0)
        own.known[codes[cold]] = True
        for name, slopes in cold_slopes(self.original, side).items():
            for run in slices(len(cold), BATCH):
                rows, predicted = codes[cold[run]], slopes[0] + features.values[cold[run]] @ slopes[1:]
                if name == "rows":
                    own.vectors[rows], own.biases[rows] = predicted[:, :-1], predicted[:, -1]
                else:
                    own.extras[name][rows] = predicted

    def add_entries(self, matrix: Matrix, system_of: SystemOf, forget: bool, verbose: bool | None) -> None:
        """Solve users, then new items, then those users again with the new items known."""
        rows, users = matrix.by_user, self.make_room(USERS, matrix.users)
        items = self.sides[ITEMS].ids.locate(matrix.items, "item")
        new_items = (items < 0) | (self.sides[ITEMS].counts[items] == 0)
        if new_items.any():
            items = self.make_room(ITEMS, matrix.items)
        owners = np.repeat(np.arange(len(rows)), rows.counts)
        # A known user who appears only with new items is there to describe those items.
        changed = np.zeros(len(rows), bool)
        changed[owners[~new_items[rows.indices] | (self.sides[USERS].counts[users[owners]] == 0)]] = True
        by_user = replace(rows, indices=items[rows.indices])

        passes = [(USERS, by_user, users, np.flatnonzero(changed))]
        if new_items[rows.indices].any():
            by_item = rows.transposed(self.n_threads)
            chosen = np.flatnonzero(new_items & (by_item.counts > 0))
            passes += [(ITEMS, replace(by_item, indices=users[by_item.indices]), items, chosen), passes[0]]
        if not forget and self.seen is None:
            self.require_whole_rows(users[changed], rows.counts[changed])
        # Stand-ins come from the users as they were, however often those are solved.
        before = self.factors
        if len(passes) > 1:
            earlier = replace(
                before.users, vectors=before.users.vectors.copy(), biases=before.users.biases.copy()
            )
            before = replace(before, sides=(earlier, before.items))

        with progress("fold in", sum(len(chosen) for *_, chosen in passes), " rows", verbose) as advance:
            for side, all_rows, codes, chosen in passes:
                for run in slices(len(chosen), BATCH):
                    part, shares = all_rows.take(chosen[run]), None
                    if side == USERS and not forget and self.seen is not None:
                        part, shares = completed(part, codes[chosen[run]], self.seen, before, matrix)
                    new = self.new_rows(side, part, codes[chosen[run]], matrix.origin)
                    system = system_of(new)
                    self.store(
                        new, system if shares is None else system.anchored(before.users, new.codes, shares)
                    )
                    advance(run.stop - run.start)
                self.sides[side] = replace(self.sides[side])  # without what was cached of the old values
        if self.seen is not None:
            self.seen = self.seen.extended(users[owners], by_user.indices)

    def require_whole_rows(self, users: Codes, counts: NDArray[np.int64]) -> None:
        own = self.sides[USERS]
        for at in np.flatnonzero(counts < own.counts[users])[:1]:
            user, earlier = own.ids.take(users[[at]])[0].as_py(), own.counts[users[at]]
            raise ValueError(
                f"the user {user!r} had {earlier} entries and now has {counts[at]}, and this model does not "
                "hold who saw what: give the user's whole history, or forget the rest with replace=True"
            )

    def new_rows(self, side: int, rows: Rows, codes: Codes, origin: float) -> NewRows:
        neighbors, columns = np.unique(rows.indices, return_inverse=True)
        local = replace(rows, indices=columns.astype(np.int32), n_columns=len(neighbors))
        return NewRows(
            side, local, self.sides[side], codes, self.sides[1 - side], neighbors, origin, self.n_threads
        )

    @staticmethod
    def store(new: NewRows, system: RowSystem) -> None:
        own, codes = new.own, new.codes
        own.vectors[codes], own.biases[codes] = system.solved(new)
        own.counts[codes], own.known[codes] = new.rows.counts, True
        for name, array in system.extras.items():
            own.extras[name][codes] = array


def completed(
    rows: Rows, users: Codes, seen: Seen, before: Factors, given: Matrix
) -> tuple[Rows, Doubles | None]:
    """The rows with stand-ins for the seen items that they leave out; for ratings, also their shares.

    The model holds no values. A stand-in rating is the prediction, a stand-in count a typical one.
    """
    history = Seen.of_pairs(*seen.pairs(users), len(users))
    missing = history.without(Seen(rows.offsets, rows.indices))
    if len(missing.items) == 0:
        return rows, None
    if before.bounds is None:
        values, shares = np.full(len(missing.items), np.median(given.by_user.values)), None
    else:
        scores = replace(before, bounds=None).predict(np.repeat(users, missing.counts), missing.items, 1)
        values, shares = (scores - given.origin).astype(np.float32), missing.counts / history.counts.clip(1)
    ends = np.repeat(rows.offsets[1:], missing.counts)
    weights = None if rows.weights is None else np.insert(rows.weights, ends, rows.weights.mean())
    indices, stored = np.insert(rows.indices, ends, missing.items), np.insert(rows.values, ends, values)
    return Rows(offsets_of(rows.counts + missing.counts), indices, stored, weights, rows.n_columns), shares
