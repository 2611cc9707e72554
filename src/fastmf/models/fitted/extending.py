"""A model's factors with room made for new users and items."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import slices
from fastmf.backends.top import Codes
from fastmf.data.ids.index import Ids
from fastmf.models.fitted.side_features import SideFeatures, cold_slopes
from fastmf.models.fitted.state import Fitted
from fastmf.scoring.factors import ROLES, Factors, Side
from fastmf.scoring.seen import Seen

BATCH = 1 << 14  # rows that are worked on at once, which bounds the memory of their equations


def with_blank_rows(side: Side, ids: Ids, before: Codes) -> Side:
    """A copy for `ids`, with a row of zeros `before` each of these rows."""
    cuts = [0, *before.tolist(), len(side.ids)]

    def spread(array: NDArray[Any]) -> NDArray[Any]:
        if len(before) > len(array) // 64:
            return np.insert(array, before, 0, axis=0)
        out = np.empty((len(ids), *array.shape[1:]), array.dtype)
        for shift, (start, stop) in enumerate(pairwise(cuts)):  # Long copies are faster than a scatter.
            out[start + shift : stop + shift] = array[start:stop]
            out[stop + shift : stop + shift + 1] = 0
        return out

    vectors, biases, counts, known = map(spread, (side.vectors, side.biases, side.counts, side.known))
    return Side(ids, vectors, biases, counts, known, {name: spread(x) for name, x in side.extras.items()})


class Extension:
    """A side is copied before it is first written to, unless `in_place` says that nobody else holds it."""

    def __init__(self, fitted: Fitted, seen: Seen | None, in_place: bool = False) -> None:
        self.original, self.seen = fitted, seen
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
        both, codes = old.ids, old.ids.locate(ids, ROLES[side])
        if (unknown := codes < 0).any():
            both = old.ids.union(ids)
            codes = both.locate(ids, ROLES[side])
        new = codes[unknown]
        before = (new - np.arange(len(new))).astype(np.int32)
        if len(new) or not self.writable[side]:
            self.sides[side], self.writable[side] = with_blank_rows(old, both, before), True
        if len(new) and self.seen is not None:
            if side == USERS:
                self.seen = self.seen.with_new_users(before)
            else:
                self.seen = self.seen.with_new_items(before, len(old.ids))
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
