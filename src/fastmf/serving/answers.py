"""The shapes of the answers, and library tables in those shapes."""

from typing import TYPE_CHECKING, NotRequired

from typing_extensions import TypedDict  # Pydantic can describe typing's only from Python 3.12 on.

from fastmf.serving.served import Served

if TYPE_CHECKING:
    import pyarrow as pa


class Entry(TypedDict):
    """`item` is null only for a reason that is no item."""

    item: int | str | None
    name: NotRequired[str | None]
    score: NotRequired[float]
    signal: NotRequired[str]
    time: NotRequired[float]


class Listing(TypedDict):
    """`unknown` are the ids asked about that the model does not know. `total` counts what `n` cut off too."""

    items: list[Entry]
    unknown: NotRequired[list[int | str]]
    total: NotRequired[int]


class Match(TypedDict):
    id: int | str
    name: str | None
    count: int


class Matches(TypedDict):
    users: list[Match]
    items: list[Match]


class Health(TypedDict):
    """`problem` says why a changed file is not being served."""

    status: str
    method: str
    users: int
    items: int
    loaded_at: str
    problem: str | None


class Failure(TypedDict):
    error: str


def listing(served: Served, items: "pa.Array", scores: list[float] | None = None) -> Listing:
    entries = [Entry(item=item) for item in items.to_pylist()]
    if "item" in served.names:
        for entry, name in zip(entries, served.names["item"].of(items).to_pylist(), strict=True):
            entry["name"] = name
    for entry, score in zip(entries, scores or (), strict=False):
        entry["score"] = score
    return Listing(items=entries)
