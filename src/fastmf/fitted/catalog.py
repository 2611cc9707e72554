"""What a fitted model knows apart from scores: the ids, their counts, and who saw what."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmf._system.checks import check_choice
from fastmf._system.warning import warn
from fastmf.backends.base import ITEMS, ROLES, USERS, Backend
from fastmf.backends.dense import Codes, Floats, Mask
from fastmf.data.features.encoding import FeatureEncoder
from fastmf.data.ids.index import Ids, id_array
from fastmf.data.read.layout import ColumnLayout
from fastmf.data.timeline import Timeline
from fastmf.fitted.records import require_rows, require_shape
from fastmf.fitted.scorer import Context, Eligible
from fastmf.fitted.seen import Seen


@dataclass(frozen=True, eq=False)
class Roster:
    """The users or the items. An id that is not `known` has had neither entries nor features."""

    ids: Ids
    counts: Codes  # of distinct pairs
    known: Mask
    encoder: FeatureEncoder | None = None

    @cached_property
    def eligible(self) -> Eligible:
        return Eligible(self.known)


@dataclass(frozen=True, eq=False)
class Catalog:
    users: Roster
    items: Roster
    bounds: tuple[float, float] | None  # the range of the ratings; None for clicks, plays and purchases
    seen: Seen | None = None
    timeline: Timeline | None = None  # kept for a scorer that reads histories
    trend: Floats | None = None  # how popular each item was lately, if the events had times
    layout: ColumnLayout | None = None  # the columns that the data was read with

    @classmethod
    def of(cls, backend: Backend, implicit: bool) -> "Catalog":
        users, items = (
            Roster(ids, counts.astype(np.int32), counts > 0)
            for ids, counts in zip(backend.ids, backend.counts, strict=True)
        )
        rows = backend.seen()
        seen = None if rows is None else Seen(rows.offsets, rows.indices)
        timeline = backend.timeline
        if timeline is None and rows is not None:
            timeline = Timeline(rows.offsets, rows.indices)
        bounds = None if implicit else backend.bounds
        return cls(users, items, bounds, seen, timeline, backend.trend, backend.layout)

    @property
    def implicit(self) -> bool:
        return self.bounds is None

    @property
    def sides(self) -> tuple[Roster, Roster]:
        return self.users, self.items

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users.ids), len(self.items.ids)

    @property
    def user_index(self) -> Ids:
        return self.users.ids

    @property
    def item_index(self) -> Ids:
        return self.items.ids

    def locate(self, side: int, ids: object, unknown: str = "fallback") -> Codes:
        """The ids' codes, with -1 for an unknown id unless `unknown` is "error"."""
        check_choice("unknown", unknown, ("fallback", "error"))
        if isinstance(ids, Iterator):  # An error below names one of them.
            ids = list(ids)
        codes = self.sides[side].ids.locate(ids, ROLES[side])
        if unknown == "error" and (codes < 0).any():
            first = id_array(ids, ROLES[side])[int(codes.argmin())].as_py()
            raise ValueError(f"the model does not know the {ROLES[side]} {first!r}")
        return codes

    def context(self, n_threads: int) -> Context:
        return Context(self.past, n_threads, self.timeline is not None)

    def past(self, users: Codes) -> Timeline:
        if self.timeline is None:
            raise ValueError(
                "this model scores by what each user did, and was saved without that: "
                "save it with the histories or, for lists, give the interactions as seen="
            )
        return self.timeline.take(users)

    def events_of(self, users: Codes) -> Timeline:
        """What the model holds of these users: their events or, without those, their items."""
        if self.timeline is not None:
            return self.timeline.take(users)
        if self.seen is None:
            raise ValueError("this model was saved without who saw what")
        return Timeline(self.seen.offsets, self.seen.items).take(users)

    def warn_if_left_out_of(self, later: "Catalog") -> None:
        """A refit knows only its own data, which is easily taken for an update."""
        lost = np.count_nonzero(self.users.known & (later.locate(USERS, self.user_index) < 0))
        known = np.count_nonzero(self.users.known)
        if lost > known / 2:
            warn(
                f"{lost:,} of the {known:,} users of init are not in the data, and the new model will not "
                "know them: fit on the whole log, or fold the new rows in"
            )

    def check(self) -> None:
        """Raise unless the fields, which came from a file, agree with one another."""
        for roster in self.sides:
            if len(roster.ids) == 0:
                raise ValueError("there are no ids")
            require_shape(roster.counts, len(roster.ids))
            require_shape(roster.known, len(roster.ids))
            if roster.encoder is not None:
                roster.encoder.check()
        if self.seen is not None:
            require_rows(self.seen.offsets, self.seen.items, self.shape)
        if self.timeline is not None:
            require_rows(self.timeline.offsets, self.timeline.items, self.shape)
            require_shape(self.timeline.times, len(self.timeline.items))
        require_shape(self.trend, self.shape[ITEMS])
