"""A model's factors extended with new users and items, and updated for users whose rows have changed."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastmf._system.progress import progress
from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import slices
from fastmf.backends.top import Codes
from fastmf.data.ids import Ids
from fastmf.data.matrix import Matrix, Rows, offsets_of
from fastmf.models.folding import NewRows, SystemOf
from fastmf.scoring.factors import ROLES, Factors, Side
from fastmf.scoring.seen import Seen

BATCH = 1 << 14  # rows per call of the solver, which bounds the memory of their equations


def widened(side: Side, more: Ids, role: str) -> tuple[Side, Codes]:
    """A copy with blank rows for the ids in `more` that it lacks, and the new place of each old row."""
    fresh = np.flatnonzero(side.ids.locate(more, role) < 0)
    ids = side.ids.union(more) if len(fresh) else side.ids
    old = np.ones(len(ids), bool)
    old[ids.locate(more, role)[fresh]] = False
    places, cuts = np.flatnonzero(old).astype(np.int32), np.flatnonzero(~old) - np.arange(len(fresh))

    def spread(array: NDArray[np.generic]) -> NDArray[np.generic]:
        if len(cuts) > len(array) // 64:
            return np.insert(array, cuts, 0, axis=0)
        blank = np.zeros_like(array[:1])  # A few long copies are several times faster than a scatter.
        return np.concatenate([piece for part in np.split(array, cuts) for piece in (blank, part)][1:])

    arrays = [spread(array) for array in (side.vectors, side.biases, side.counts, side.known)]
    return Side(ids, *arrays, {name: spread(array) for name, array in side.extras.items()}), places


class Extension:
    """Old rows keep their values unless they are solved again; the model extended is never changed."""

    def __init__(
        self, factors: Factors, seen: Seen | None, matrix: Matrix, system_of: SystemOf, n_threads: int
    ) -> None:
        self.system_of, self.n_threads, self.origin = system_of, n_threads, matrix.origin
        given, sides, places = (matrix.users, matrix.items), list(factors.sides), []
        for side, own in enumerate(factors.sides):
            found = own.ids.locate(given[side], ROLES[side])
            places.append(np.arange(len(own.ids), dtype=np.int32))
            if side == USERS or (found < 0).any() or not own.known[found].all():
                sides[side], places[side] = widened(own, given[side], ROLES[side])
        self.factors = replace(factors, sides=(sides[USERS], sides[ITEMS]))
        self.seen = seen and seen.renumbered(*places, len(sides[USERS].ids))
        users, items = (self.factors.locate(side, given[side]) for side in SIDES)
        self.rows = matrix.by_user
        self.codes = users, items

    def run(self, forget: bool, verbose: bool | None) -> tuple[Factors, Seen | None]:
        """Users, then new items, then those users again with the new items known."""
        (users, items), rows = self.codes, self.rows
        owners = np.repeat(np.arange(len(rows)), rows.counts)
        new_items = ~self.factors.items.known[items]
        # A known user who appears only with new items is there to describe those items.
        changed = np.zeros(len(rows), bool)
        changed[owners[~new_items[rows.indices] | ~self.factors.users.known[users[owners]]]] = True
        passes = [(USERS, rows, np.flatnonzero(changed))]
        if new_items[rows.indices].any():
            by_item = rows.transposed(self.n_threads)
            passes += [(ITEMS, by_item, np.flatnonzero(new_items & (by_item.counts > 0))), passes[0]]
        before = self.factors.users
        if len(passes) > 1:
            before = replace(before, vectors=before.vectors.copy(), biases=before.biases.copy())
        with progress("fold in", sum(len(chosen) for *_, chosen in passes), " rows", verbose) as advance:
            for side, all_rows, chosen in passes:
                vars(self.factors.sides[1 - side]).pop("gram", None) if len(passes) > 1 else None
                for run in slices(len(chosen), BATCH):
                    self.solve(side, all_rows.take(chosen[run]), self.codes[side][chosen[run]], None if forget else before)
                    advance(run.stop - run.start)
        return self.factors, self.seen and self.seen.extended(users[owners], items[rows.indices])

    def solve(self, side: int, rows: Rows, codes: Codes, before: Side | None) -> None:
        own, other = self.factors.sides[side], self.factors.sides[1 - side]
        rows, shares = replace(rows, indices=self.codes[1 - side][rows.indices]), None
        if side == USERS and before is not None and self.seen is not None:
            rows, shares = self.completed(rows, codes, self.seen, before)
        neighbors, columns = np.unique(rows.indices, return_inverse=True)
        local = replace(rows, indices=columns.astype(np.int32), n_columns=len(neighbors))
        new = NewRows(side, local, neighbors, other, self.origin, self.n_threads)
        system = self.system_of(new)
        if shares is not None and before is not None and self.factors.bounds is not None:
            system = system.anchored(before, codes, shares)
        own.vectors[codes], own.biases[codes] = system.solved(new)
        own.counts[codes], own.known[codes] = rows.counts, True
        for name, array in system.extras.items():
            own.extras[name][codes] = array

    def completed(
        self, rows: Rows, users: Codes, seen: Seen, before: Side
    ) -> tuple[Rows, NDArray[np.float64] | None]:
        """The rows with stand-ins for the seen items that they leave out, and each user's share of those.

        The model holds no values. A stand-in rating is the prediction, a stand-in count a typical one.
        """
        history = Seen.of_pairs(*seen.pairs(users), len(users))
        missing = history.without(Seen(rows.offsets, rows.indices))
        if len(missing.items) == 0:
            return rows, None
        if self.factors.bounds is None:
            values = np.full(len(missing.items), np.median(self.rows.values))
        else:
            unclipped = replace(self.factors, sides=(before, self.factors.items), bounds=None)
            values = unclipped.predict(np.repeat(users, missing.counts), missing.items, self.n_threads) - self.origin
        ends = np.repeat(rows.offsets[1:], missing.counts)
        weights = None if rows.weights is None else np.insert(rows.weights, ends, rows.weights.mean())
        indices, values = np.insert(rows.indices, ends, missing.items), np.insert(rows.values, ends, values)
        offsets = offsets_of(rows.counts + missing.counts)
        return Rows(offsets, indices, values, weights, rows.n_columns), missing.counts / history.counts.clip(1)
