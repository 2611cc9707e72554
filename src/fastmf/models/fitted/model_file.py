"""Which tensors a model file holds, and the checks on them."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmf.data.ids.index import Ids
from fastmf.models.fitted.state import Fitted
from fastmf.models.fitted.tensor_file import Tensors, checked, prefixed, section, write_tensors
from fastmf.scoring.factors import ROLES, Factors, Side
from fastmf.scoring.seen import Seen

KIND = "fastmf model"


@dataclass(frozen=True, eq=False)
class Contents:
    method: str
    parameters: dict[str, Any]
    history: list[dict[str, Any]]
    fitted: Fitted
    seen: Seen | None


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    factors, learned = contents.fitted.factors, contents.fitted.learned
    arrays = {name: value for name, value in learned.items() if isinstance(value, np.ndarray)}
    tensors = prefixed("learned", arrays)
    for role, side in zip(ROLES, factors.sides, strict=True):
        rows = {"factors": side.vectors, "biases": side.biases, "counts": side.counts, "known": side.known}
        tensors |= prefixed(
            role, rows | prefixed("ids", side.ids.to_tensors()) | prefixed("extras", side.extras)
        )
    if contents.seen is not None:
        tensors |= {"seen.offsets": contents.seen.offsets, "seen.items": contents.seen.items}
    description = {
        "method": contents.method,
        "parameters": contents.parameters,
        "history": contents.history,
        "learned": {name: value for name, value in learned.items() if name not in arrays},
        **{name: getattr(factors, name) for name in ("mean", "biased", "average", "bounds")},
    }
    write_tensors(path, KIND, description, tensors)


def _side(tensors: Tensors) -> Side:
    ids, extras = Ids.from_tensors(section("ids", tensors)), section("extras", tensors)
    return Side(
        ids,
        checked(tensors, "factors", np.float32, len(ids), None),
        checked(tensors, "biases", np.float32, len(ids)),
        checked(tensors, "counts", np.int32, len(ids)),
        checked(tensors, "known", np.bool_, len(ids)).view(np.uint8) != 0,
        {name: checked(extras, name, np.float32, len(ids), None) for name in extras},
    )


def _seen(tensors: Tensors, n_users: int, n_items: int) -> Seen:
    offsets, items = (
        checked(tensors, "offsets", np.int64, n_users + 1),
        checked(tensors, "items", np.int32, None),
    )
    in_order = offsets[0] == 0 and offsets[-1] == len(items) and (offsets[1:] >= offsets[:-1]).all()
    if not in_order or items.view(np.uint32).max(initial=0) >= n_items:
        raise ValueError("who saw what is out of range")
    return Seen(offsets, items)


def parse(description: Any, tensors: Tensors) -> Contents:
    """Trusts no shape or index: what is wrong raises one of `MALFORMED`."""
    users, items = (_side(section(role, tensors)) for role in ROLES)
    if users.vectors.shape[1] != items.vectors.shape[1] or 0 in (*users.vectors.shape, len(items.ids)):
        raise ValueError("the factors' shapes do not match")
    mean, average = float(description["mean"]), float(description["average"])
    low, high = map(float, description["bounds"] or (0, 0))
    if not np.isfinite([mean, average, low, high]).all():
        raise ValueError("the mean or the range is not finite")
    bounds = (low, high) if description["bounds"] else None
    factors = Factors((users, items), mean, bool(description["biased"]), average, bounds)
    fitted = Fitted(factors, description["learned"] | section("learned", tensors))
    seen = _seen(part, len(users.ids), len(items.ids)) if (part := section("seen", tensors)) else None
    return Contents(
        description["method"], description["parameters"], list(description["history"]), fitted, seen
    )
