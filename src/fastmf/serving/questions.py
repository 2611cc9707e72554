"""What can be asked: each question's fields, their limits, and the library call that answers it."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, FiniteFloat

from fastmf.backends.base import ITEMS, ROLES, SIDES, USERS
from fastmf.backends.dense import Codes
from fastmf.data.arrays import RowError, Text, to_arrow, to_numpy
from fastmf.data.ids.arrays import IdArray, normalized
from fastmf.data.read.entries import ids_of
from fastmf.fitted.histories import basket_of, remembered_history
from fastmf.fitted.rules import Rules
from fastmf.serving.answers import Entry, Listing, Match, Matches, listing
from fastmf.serving.served import Served

MAX_N = 1000
MAX_ITEMS = 1000  # in a basket, or to predict

Id = Annotated[str, Field(min_length=1, description="An integer id may also be given as a number.")]
Length = Annotated[int, Field(ge=1, le=MAX_N, description="The length of the list.")]
Items = Annotated[list[Id], Field(max_length=MAX_ITEMS, validation_alias=AliasChoices("item", "items"))]
Unknown = Annotated[Literal["fallback", "error"], Field(description="What to do about an unknown id.")]
PerGroup = Annotated[int | None, Field(ge=1, le=MAX_N, description="Fewer of a group than the server's.")]


class NotFound(LookupError):
    """An id that the model does not know."""


def typed(served: Served, side: int, words: list[str]) -> IdArray:
    """With the type of the model's ids."""
    try:
        return ids_of(Text.from_strings(words), ROLES[side], served.catalog.sides[side].ids.kind, True)
    except RowError as error:
        raise ValueError(error.cause) from None


def located(served: Served, side: int, ids: IdArray, unknown: str) -> tuple[Codes, list[int | str]]:
    """The codes, and those of the ids that are unknown."""
    codes = served.catalog.locate(side, ids)
    missing = to_arrow(ids).filter(to_arrow(codes < 0)).to_pylist() if -1 in codes else []
    if missing and unknown == "error":
        raise NotFound(f"the model does not know the {ROLES[side]} {missing[0]!r}")
    return codes, missing


def known_id(served: Served, side: int, word: str) -> int | str:
    ids = typed(served, side, [word])
    located(served, side, ids, "error")
    found: int | str = to_arrow(ids)[0].as_py()
    return found


def noting(answer: Listing, unknown: list[int | str]) -> Listing:
    if unknown:
        answer["unknown"] = unknown
    return answer


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    LISTS: ClassVar[set[str]] = set()  # the fields that a query may repeat
    IS_QUICK: ClassVar[bool] = True  # The others are answered on a thread, so as to hold up nobody.

    def answer(self, served: Served) -> object:
        raise NotImplementedError


class ListQuestion(Question):
    LISTS: ClassVar[set[str]] = {"allow", "deny"}

    n: Length = 10
    allow: list[Id] | None = Field(None, description="Only these items.")
    deny: list[Id] | None = Field(None, description="Never these items.")

    def rules(self, served: Served, per_group: int | None = None) -> Rules:
        """The server's, which a request can only narrow."""
        preset = served.rules.preset
        if per_group is not None and (preset is None or preset.groups is None):
            raise ValueError("per_group needs a server that was started with --groups")
        allow = None if self.allow is None else typed(served, ITEMS, self.allow)
        deny = None if self.deny is None else typed(served, ITEMS, self.deny)
        return Rules(allow, deny, per_group=per_group, preset=preset)


class Recommend(ListQuestion):
    """A user's best items."""

    user: Id
    exclude_seen: bool = Field(True, description="Whether to leave out what the user has had.")
    per_group: PerGroup = None
    unknown: Unknown = "fallback"

    def answer(self, served: Served) -> Listing:
        return self.answers([self], served)[0]

    def check_user(self, served: Served) -> None:
        located(served, USERS, typed(served, USERS, [self.user]), self.unknown)

    @staticmethod
    def answers(questions: list["Recommend"], served: Served) -> list[Listing]:
        """Of questions that differ only in the user."""
        first = questions[0]
        users = to_arrow(typed(served, USERS, [question.user for question in questions])).to_pylist()
        lists: dict[int | str, list[Entry]] = {user: [] for user in users}
        distinct = normalized(list(lists), "user")
        _, missing = located(served, USERS, distinct, first.unknown)
        rules = replace(first.rules(served, first.per_group), exclude_seen=first.exclude_seen)
        for found in served.lists.for_users(distinct, first.n, rules, "fallback"):
            entries = listing(served, found["item"], found["score"].to_pylist())["items"]
            for user, entry in zip(found["user"].to_pylist(), entries, strict=True):
                lists[user].append(entry)
        return [noting(Listing(items=lists[user]), [user] if user in missing else []) for user in users]


class RecommendFor(ListQuestion):
    """The best other items for a visit or a cart, oldest first."""

    LISTS: ClassVar[set[str]] = {"allow", "deny", "item", "items", "values"}

    item: Items = Field(default_factory=list)
    values: list[FiniteFloat] | None = Field(None, description="A rating or a count for each item.")
    per_group: PerGroup = None
    unknown: Unknown = "fallback"

    def answer(self, served: Served) -> Listing:
        items = typed(served, ITEMS, self.item)
        _, missing = located(served, ITEMS, items, self.unknown)
        basket = basket_of(served.catalog, items, self.values)
        (found,) = served.lists.for_basket(basket, self.n, self.rules(served, self.per_group))
        return noting(listing(served, found["item"], found["score"].to_pylist()), missing)


class Similar(ListQuestion):
    """The items that are most like one."""

    item: Id
    min_users: int | None = Field(None, ge=0, lt=2**31, description="Only items with so many users.")

    def answer(self, served: Served) -> Listing:
        item = [known_id(served, ITEMS, self.item)]
        (found,) = served.lists.neighbors(ITEMS, item, self.n, self.rules(served), self.min_users)
        return listing(served, found["neighbor"], found["score"].to_pylist())


class Predict(Question):
    """A user's predicted rating of, or score for, each of some items, in their order."""

    LISTS: ClassVar[set[str]] = {"item", "items"}

    user: Id
    item: Items
    unknown: Unknown = "fallback"

    def answer(self, served: Served) -> Listing:
        user, missing_user = located(served, USERS, typed(served, USERS, [self.user]), self.unknown)
        items = typed(served, ITEMS, self.item)
        codes, missing = located(served, ITEMS, items, self.unknown)
        model = served.lists.model
        scores = model.scorer.predict(user.repeat(len(codes)), codes, model.context(1))
        return noting(listing(served, to_arrow(items), scores.tolist()), missing_user + missing)


class Explain(Question):
    """What adds most to an item's score, for a user or for a basket."""

    LISTS: ClassVar[set[str]] = {"basket"}
    IS_QUICK: ClassVar[bool] = False

    item: Id
    user: Id | None = None
    basket: list[Id] | None = Field(None, max_length=MAX_ITEMS)
    n: Length = 10

    def answer(self, served: Served) -> Listing:
        if self.user is not None and self.basket is None:
            history = remembered_history(served.lists.model, known_id(served, USERS, self.user))
        elif self.basket is not None and self.user is None:
            history = basket_of(served.catalog, typed(served, ITEMS, self.basket), None)
        else:
            raise ValueError("give either user or basket")
        (found,) = served.lists.reasons(history, known_id(served, ITEMS, self.item), self.n)
        answer = listing(served, found["item"], found["contribution"].to_pylist())
        if "signal" in found.column_names:
            for entry, signal in zip(answer["items"], found["signal"].to_pylist(), strict=True):
                entry["signal"] = signal
        return answer


class History(Question):
    """A user's items, the latest first if the model holds times."""

    IS_QUICK: ClassVar[bool] = False

    user: Id
    n: Length = 10

    def answer(self, served: Served) -> Listing:
        user, _ = located(served, USERS, typed(served, USERS, [self.user]), "error")
        events = served.catalog.events_of(user)
        from_end = np.sort(np.unique(events.items[::-1], return_index=True)[1])
        latest = len(events.items) - 1 - from_end[: self.n]
        answer = listing(served, served.catalog.item_index.take(events.items[latest]))
        if events.times is not None:
            for entry, time in zip(answer["items"], events.times[latest].tolist(), strict=True):
                entry["time"] = time
        answer["total"] = len(from_end)
        return answer


class Search(Question):
    """The users and the items whose id or name holds every word: an exact id first, then the busiest."""

    IS_QUICK: ClassVar[bool] = False

    q: str = Field("", max_length=100)
    n: Length = 10

    def answer(self, served: Served) -> Matches:
        users, items = (self._matches(served, side) for side in SIDES)
        return Matches(users=users, items=items)

    def _matches(self, served: Served, side: int) -> list[Match]:
        roster, named = served.catalog.sides[side], served.names.get(ROLES[side])
        ids = to_arrow(roster.ids.sorted)
        spelled = ids.cast(pa.large_string())
        names = pa.nulls(len(ids), pa.large_string()) if named is None else named.texts
        found = roster.known.copy()
        for word in set(self.q.split()):
            in_id, in_name = (pc.match_substring(texts, word, ignore_case=True) for texts in (spelled, names))
            found &= to_numpy(in_id) | to_numpy(in_name.fill_null(False))
        codes = np.flatnonzero(found)
        is_exact = to_numpy(pc.equal(spelled, self.q.strip()))
        best = codes[np.lexsort((-roster.counts[codes], ~is_exact[codes]))[: self.n]].tolist()
        return [
            Match(id=ids[at].as_py(), name=names[at].as_py(), count=int(roster.counts[at])) for at in best
        ]


QUESTIONS: dict[str, type[Question]] = {
    "/recommend": Recommend,
    "/recommend_for": RecommendFor,
    "/similar": Similar,
    "/predict": Predict,
    "/explain": Explain,
    "/history": History,
    "/search": Search,
}
