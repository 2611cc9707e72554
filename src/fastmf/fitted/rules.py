"""Which items a list may hold: what was seen, allowed and denied, from ids to codes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastmf.backends.base import ITEMS
from fastmf.backends.dense import Codes
from fastmf.backends.top import Exclusions
from fastmf.data.arrays import to_arrow
from fastmf.data.ids.arrays import IdArray, joined, normalized
from fastmf.data.interactions import Described, Interactions
from fastmf.data.read.columns import is_usual_name
from fastmf.data.read.reading import as_interactions, read_pairs
from fastmf.fitted.arguments import Data, ItemRule
from fastmf.fitted.catalog import Catalog
from fastmf.fitted.fitted_model import FittedModel
from fastmf.fitted.histories import timeline_in
from fastmf.fitted.scorer import Eligible
from fastmf.fitted.seen import Seen

NO_SEEN = (
    "this model does not hold who saw what: give the interactions as seen=, "
    "or keep seen items with exclude_seen=False"
)


@dataclass(frozen=True, eq=False)
class Rules:
    """As the caller gave them. `allow` and `deny` are items, or pairs of user and item."""

    allow: ItemRule | None = None
    deny: ItemRule | None = None
    exclude_seen: bool = True
    seen: Data | None = None

    def eligible(self, catalog: Catalog) -> Eligible:
        """The items that the rules for everyone leave."""
        eligible = catalog.items.eligible
        for rule, wanted in ((self.allow, True), (self.deny, False)):
            if rule is not None and not is_per_user(rule):
                listed = np.zeros(len(eligible.mask) + 1, bool)  # The extra place takes the unknown ids.
                listed[catalog.locate(ITEMS, rule)] = True
                eligible = Eligible(eligible.mask & (listed[:-1] == wanted))
        return eligible

    def allowed(self, catalog: Catalog, ids: IdArray) -> Seen | None:
        """Each of these users' own candidates, if `allow` names any."""
        if self.allow is None or not is_per_user(self.allow):
            return None
        return items_of_each(_pairs(self.allow, catalog), catalog, ids)

    def excluded(self, catalog: Catalog, users: Codes, ids: IdArray) -> Exclusions:
        """What each of these users must not be given, whether or not the model knows them."""
        if self.exclude_seen and catalog.seen is None and self.seen is None:
            raise ValueError(NO_SEEN)
        excluded = Exclusions.none(len(users))
        if self.exclude_seen and catalog.seen is not None:
            excluded = catalog.seen.exclusions(users)
        tables: list[Interactions | None] = []
        if self.exclude_seen and self.seen is not None:
            tables.append(as_interactions(self.seen, like=catalog))
        if self.deny is not None and is_per_user(self.deny):
            tables.append(_pairs(self.deny, catalog))
        for pairs in tables:
            excluded = Seen.excluded_by(excluded).union(items_of_each(pairs, catalog, ids)).exclusions()
        return excluded

    def with_histories(self, model: FittedModel) -> Catalog:
        """The model's catalog. If it was saved without the histories that it needs, `seen` supplies them."""
        catalog = model.catalog
        if self.seen is not None and model.scorer.READS_HISTORIES and catalog.timeline is None:
            return replace(catalog, timeline=timeline_in(catalog, as_interactions(self.seen, like=catalog)))
        if self.seen is not None and not self.exclude_seen:
            raise ValueError("seen= names items to leave out, so it cannot go with exclude_seen=False")
        return catalog

    def require_same_for_all(self) -> None:
        for name, rule in (("allow", self.allow), ("deny", self.deny)):
            if rule is not None and is_per_user(rule):
                raise TypeError(f"{name} must be a list of items here, since there is no user to go by")


def is_per_user(rule: ItemRule) -> bool:
    if isinstance(rule, Mapping | Described | os.PathLike):
        return True
    if isinstance(rule, list | tuple):
        return len(rule) > 0 and isinstance(rule[0], list | tuple)
    shape: tuple[int, ...] = getattr(rule, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def items_of_each(pairs: Interactions | None, catalog: Catalog, ids: IdArray) -> Seen:
    """A row for each of the users `ids`, with their items among `pairs` in the model's codes."""
    if pairs is None:
        return Seen(np.zeros(len(ids) + 1, np.int64), np.empty(0, np.int32))
    items = catalog.locate(ITEMS, pairs.item_index)[pairs.item_codes]
    by_user = Seen.of_pairs(pairs.user_codes, items, len(pairs.user_index))
    return by_user.of(pairs.user_index.locate(ids, "user"))


def _pairs(rule: ItemRule, catalog: Catalog) -> Interactions | None:
    """None if there are none. Every row of a table counts, whatever its other columns hold."""
    if isinstance(rule, Described):
        return as_interactions(rule)
    if isinstance(rule, Mapping) and not _is_table(rule, catalog):
        lists = {user: normalized(items, "item") for user, items in rule.items()}
        lists = {user: items for user, items in lists.items() if len(items)}
        if not lists:
            return None
        owners = np.repeat(np.arange(len(lists)), [len(items) for items in lists.values()])
        users, items = to_arrow(normalized(list(lists), "user")).take(owners), joined(list(lists.values()))
    else:
        users, items = read_pairs(rule, like=catalog)
    return as_interactions({"user": users, "item": items}) if len(users) else None


def _is_table(rule: Mapping[int, object] | Mapping[str, object], catalog: Catalog) -> bool:
    """Whether the keys are the names of columns, and not users."""
    names = [name for name in rule if isinstance(name, str)]
    remembered = () if catalog.layout is None else catalog.layout.options.given().values()
    columns = [name for name in names if is_usual_name(name) or name in remembered]
    if len(columns) < 2:
        return False
    return catalog.user_index.kind != "text" or bool((catalog.user_index.locate(columns, "user") < 0).any())
