"""Fitted factors, and the predictions they make."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.float32 import simd
from fastmf._system.checks import check_choice
from fastmf._system.threads import useful_threads
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Doubles, Floats, slices
from fastmf.backends.top import Codes
from fastmf.data.ids.index import Ids, id_array

ROLES = ("user", "item")


@dataclass(frozen=True, eq=False)
class Side:
    """The users or the items, one row per id, in the data's units.

    A row that is not `known` had neither entries nor features. It is all zeros and treated as an unknown id.
    `extras` are what the method needs per row to solve new rows later.
    """

    ids: Ids
    vectors: Floats
    biases: Floats
    counts: NDArray[np.int32]
    known: NDArray[np.bool_]
    extras: dict[str, Floats] = field(default_factory=dict)

    @cached_property
    def gram(self) -> Doubles:
        parts = (self.vectors[rows].astype(np.float64) for rows in slices(len(self.ids), 8192))
        return sum((part.T @ part for part in parts), np.zeros(2 * self.vectors.shape[1:]))


@dataclass(frozen=True, eq=False)
class Factors:
    """score = mean + user bias + item bias + user vector · item vector"""

    sides: tuple[Side, Side]
    mean: float
    biased: bool
    average: float  # stands in for `mean` when the user or the item is unknown
    bounds: tuple[float, float] | None  # the range of the ratings; None for implicit data

    @property
    def users(self) -> Side:
        return self.sides[USERS]

    @property
    def items(self) -> Side:
        return self.sides[ITEMS]

    @property
    def rank(self) -> int:
        return int(self.users.vectors.shape[1])

    def locate(self, side: int, ids: Any, unknown: str = "fallback") -> Codes:
        """The ids' rows, with -1 for an unknown id unless `unknown` is "error"."""
        check_choice("unknown", unknown, ("fallback", "error"))
        codes = self.sides[side].ids.locate(ids, ROLES[side])
        if unknown == "error" and (codes < 0).any():
            first = id_array(ids, ROLES[side])[int(codes.argmin())].as_py()
            raise ValueError(f"the model does not know the {ROLES[side]} {first!r}")
        return codes

    def predict(self, users: Codes, items: Codes, n_threads: int) -> Doubles:
        """Clipped scores of pairs of rows."""
        out, (left, right) = np.empty(len(users)), self.sides
        low, high = self.bounds or (-np.inf, np.inf)
        for run in slices(len(users), 1 << 20):
            threads = useful_threads((run.stop - run.start) * (100 + self.rank), n_threads)
            simd.score_pairs(
                left.vectors, right.vectors, left.biases, right.biases, users[run], items[run],
                self.mean, low, high, out[run], threads,
            )  # fmt: skip
        if not self.biased and self.average:
            both_known = (np.minimum(users, items) >= 0) & left.known[users] & right.known[items]
            out[~both_known] = min(max(self.mean + self.average, low), high)
        return out
