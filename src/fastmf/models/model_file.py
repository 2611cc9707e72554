"""The model file: safetensors, with everything that is not an array as JSON in its metadata."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from fastmf._system.files import replacing
from fastmf.data.ids import Ids
from fastmf.models.training import Fitted
from fastmf.scoring.factors import ROLES, Factors, Side
from fastmf.scoring.seen import Seen

FORMAT = 1
MAPPED_BYTES = 1 << 28  # Who saw what stays on disk from this size on.
DTYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "U64": "<u8", "I32": "<i4", "U8": "u1", "BOOL": "?"}

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Contents:
    method: str
    parameters: dict[str, Any]
    history: list[dict[str, Any]]
    fitted: Fitted
    seen: Seen | None


def _checksum(description: str, tensors: Tensors) -> str:
    digest = xxhash.xxh3_64(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_tensors(
    path: str | os.PathLike[str], kind: str, description: dict[str, Any], tensors: Tensors
) -> None:
    """Atomically, with the `kind` of file, the format's version and a checksum."""
    tensors = {name: np.require(tensor, requirements="C") for name, tensor in tensors.items()}
    text = json.dumps(description, default=lambda number: number.item())
    metadata = {
        "format": kind,
        "version": str(FORMAT),
        "description": text,
        "checksum": _checksum(text, tensors),
    }
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, metadata)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error


def read_tensors(path: str | os.PathLike[str], kind: str) -> tuple[Any, Tensors]:
    """The reverse of `write_tensors`."""
    with open(path, "rb") as file:
        try:
            with safe_open(Path(path), "numpy") as checked:  # It checks the layout against the file's size.
                metadata = checked.metadata() or {}
        except SafetensorError as error:
            raise ValueError(f"{path} is not a {kind} file, or is damaged or cut short ({error})") from error
        if metadata.get("format") != kind:
            raise ValueError(f"{path} is not a {kind} file")
        if metadata.get("version") != str(FORMAT):
            raise ValueError(
                f"{path} has format version {metadata.get('version')}, but this fastmf reads up to {FORMAT}: "
                "it needs a newer fastmf"
            )
        layout = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start, tensors = file.tell(), {}
        for name in layout.keys() - {"__metadata__"}:
            shape, (first, stop) = tuple(layout[name]["shape"]), layout[name]["data_offsets"]
            dtype = DTYPES.get(layout[name]["dtype"])
            if dtype is None:
                raise ValueError(f"{path} is damaged: {name} has an unknown type")
            if name == "seen.items" and stop - first >= MAPPED_BYTES:
                tensors[name] = np.asarray(np.memmap(file, dtype, "r", start + first, shape))
            else:
                file.seek(start + first)
                tensors[name] = np.fromfile(file, dtype, math.prod(shape)).reshape(shape)
    if metadata.get("checksum") != _checksum(metadata.get("description", ""), tensors):
        raise ValueError(f"{path} is damaged or was altered: its checksum does not match")
    return json.loads(metadata["description"]), tensors


def prefixed(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in named.items()}


def section(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `prefixed`."""
    return {name[len(prefix) + 1 :]: value for name, value in named.items() if name.startswith(f"{prefix}.")}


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
    write_tensors(path, "fastmf model", description, tensors)


def checked(tensors: dict[str, Any], name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
    """A tensor that must have this type and shape (None is any length) and hold only finite numbers."""
    tensor: NDArray[Any] = tensors[name]
    fits = tensor.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, tensor.shape, strict=True))
    if tensor.dtype != dtype or not fits:
        raise ValueError(f"{name} has the wrong type or shape")
    if tensor.dtype.kind == "f" and not np.isfinite([tensor.min(initial=0), tensor.max(initial=0)]).all():
        raise ValueError(f"{name} is not finite")
    return tensor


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


MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
