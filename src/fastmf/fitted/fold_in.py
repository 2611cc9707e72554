"""Adding users, items and events to a fitted model: the catalog grows, and then the scorer follows."""

from dataclasses import replace

import numpy as np

from fastmf.backends.base import ROLES, SIDES
from fastmf.backends.dense import Codes
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Interactions
from fastmf.data.timeline import Timeline, recent_counts
from fastmf.fitted.catalog import Catalog, Roster
from fastmf.fitted.fitted_model import FittedModel
from fastmf.fitted.growth import Growth
from fastmf.fitted.histories import histories_of
from fastmf.fitted.scorer import Histories, Update
from fastmf.fitted.seen import Seen
from fastmf.fitted.side_features import BothFeatures


def folded_in(
    model: FittedModel,
    data: Interactions | None,
    features: BothFeatures,
    n_threads: int,
    replace_earlier: bool = False,
    verbose: bool | None = False,
) -> FittedModel:
    rosters, growths, feature_rows = [], [], []
    for side in SIDES:
        given = features[side]
        more_ids = [] if given is None else [given.ids]
        if data is not None:
            more_ids.append((data.user_index, data.item_index)[side])
        roster, growth = _with_ids(model.catalog.sides[side], more_ids, ROLES[side])
        described = None
        if given is not None:
            described = given.rows_among(roster.ids)
            roster.known[described.codes] = True
            roster = replace(roster, encoder=given.encoder)
        rosters.append(roster)
        growths.append(growth)
        feature_rows.append(described)

    before = _renumbered(replace(model.catalog, users=rosters[0], items=rosters[1]), *growths)
    histories = None if data is None else histories_of(before, data, n_threads)
    catalog = before if histories is None else _with_histories(before, histories, replace_earlier)
    update = Update(
        growth=(growths[0], growths[1]),
        features=(feature_rows[0], feature_rows[1]),
        histories=histories,
        seen=before.seen,
        replace=replace_earlier,
        verbose=verbose,
    )
    scorer = model.scorer.fold_in(update, catalog.context(n_threads))
    return FittedModel(catalog, scorer, model.history)


def _with_ids(roster: Roster, more_ids: list[Ids], role: str) -> tuple[Roster, Growth]:
    """A copy with blank rows for the ids that are new."""
    new = Ids.range(0)
    for ids in more_ids:
        new = new.union(ids.subset(np.flatnonzero(roster.ids.locate(ids, role) < 0)))
    ids = roster.ids.union(new)
    places = ids.locate(new, role)
    growth = Growth(len(roster.ids), (places - np.arange(len(places))).astype(np.int32))
    return Roster(ids, growth.spread(roster.counts), growth.spread(roster.known), roster.encoder), growth


def _renumbered(catalog: Catalog, users: Growth, items: Growth) -> Catalog:
    seen, timeline, trend = catalog.seen, catalog.timeline, catalog.trend
    if seen is not None:
        seen = Seen(users.offsets(seen.offsets), items.renumbered(seen.items))
    if timeline is not None:
        timeline = Timeline(users.offsets(timeline.offsets), items.renumbered(timeline.items), timeline.times)
    if trend is not None:
        trend = items.spread(trend)
    return replace(catalog, seen=seen, timeline=timeline, trend=trend)


def _with_histories(catalog: Catalog, histories: Histories, replace_earlier: bool) -> Catalog:
    users, items, rows = catalog.users, catalog.items, histories.rows
    owners = np.repeat(histories.users, rows.counts)
    seen, timeline, trend = catalog.seen, catalog.timeline, catalog.trend
    if seen is None:
        is_new = (users.counts[owners] == 0) | (items.counts[rows.indices] == 0)
    else:
        is_new = ~seen.has(owners, rows.indices)
        seen = seen.union(Seen.of_pairs(owners, rows.indices, len(users.ids)))
    user_counts = users.counts + np.bincount(owners[is_new], minlength=len(users.ids)).astype(np.int32)
    item_counts = items.counts + np.bincount(rows.indices[is_new], minlength=len(items.ids)).astype(np.int32)
    # A user who appears only with new items is there to describe those, and keeps their earlier entries.
    solved = np.isin(histories.users, owners[items.counts[rows.indices] > 0])
    if seen is None:
        user_counts[histories.users[solved]] = rows.counts[solved]
        if not replace_earlier:
            # A pair that a return has since cancelled is still part of the history that was given.
            given = Seen.of_pairs(histories.event_rows, histories.event_items, len(histories.users))
            with_returned = user_counts.copy()
            with_returned[histories.users[solved]] = given.counts[solved]
            _require_whole_rows(users, with_returned)
    if timeline is not None:
        timeline = timeline.with_events(histories.users, histories.timeline, solved & replace_earlier)
        if timeline.times is not None and trend is not None:
            trend = recent_counts(timeline.items, timeline.times, len(items.ids))
    users = replace(users, counts=user_counts, known=users.known | (user_counts > 0))
    items = replace(items, counts=item_counts, known=items.known | (item_counts > 0))
    return replace(catalog, users=users, items=items, seen=seen, timeline=timeline, trend=trend)


def _require_whole_rows(users: Roster, counts: Codes) -> None:
    shorter = np.flatnonzero(counts < users.counts)
    if len(shorter):
        code = shorter[0]
        user = users.ids.take([code])[0].as_py()
        raise ValueError(
            f"the user {user!r} had {users.counts[code]} entries and now has {counts[code]}, and this model "
            "does not hold who saw what: give the user's whole history, or forget the rest with replace=True"
        )
