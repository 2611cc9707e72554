"""Dataclasses as JSON and named arrays, and back by the types of their fields.

A record is {"kind": class, "fields": {...}} and an array {"tensor": name}, named by the path to its first use
unless it has a name already. Reading builds only the class that a field declares, or one of its subclasses,
so a file cannot name code to run. A field that a file lacks gets its default: that is how fields are added.
"""

import math
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from fastmf.data.ids.index import Ids
from fastmf.fitted.tensor_file import MALFORMED, Tensors

Kind = TypeVar("Kind")


def subclasses(base: type[Kind]) -> dict[str, type[Kind]]:
    """`base` and all that derive from it, by name. Of two with one name, the older counts."""
    found: dict[str, type[Kind]] = {}
    for derived in reversed(base.__subclasses__()):
        found |= subclasses(derived)
    return found | {base.__name__: base}


def encoded(value: object, path: str, tensors: Tensors) -> object:
    """What JSON can hold of `value`. Its arrays are added to `tensors`."""
    if isinstance(value, np.ndarray):
        name = next((name for name, tensor in tensors.items() if _is_same(tensor, value)), path)
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, Ids):
        return encoded(value.to_tensors(), path, tensors)
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"kind": type(value).__name__, "fields": encoded(parts, path, tensors)}
    if isinstance(value, dict):
        return {name: encoded(part, f"{path}.{name}".lstrip("."), tensors) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [encoded(part, f"{path}.{at}", tensors) for at, part in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _is_same(one: NDArray[np.generic], other: NDArray[np.generic]) -> bool:
    return one.__array_interface__ == other.__array_interface__


def decoded(node: Any, hint: Any, tensors: Tensors) -> Any:
    """The reverse of `encoded`, for a value of the type `hint`. A misfit raises one of `MALFORMED`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return _one_of(node, arguments, tensors)
    if origin is dict:
        return {name: decoded(part, arguments[1], tensors) for name, part in node.items()}
    if origin in (list, tuple) and isinstance(node, list):
        hints = arguments[:1] * len(node) if origin is list or ... in arguments else arguments
        return origin(decoded(part, its, tensors) for part, its in zip(node, hints, strict=True))
    if origin is Literal and node in arguments:
        return node
    if hint in (NoneType, bool, int, str) and type(node) is hint:
        return node
    if hint is float and type(node) in (int, float) and math.isfinite(node):
        return node
    if hint is Ids:
        return Ids.from_tensors({name: tensors[part["tensor"]] for name, part in node.items()})
    if isinstance(node, dict) and "tensor" in node:
        return _array(node["tensor"], hint, tensors)
    if isinstance(node, dict) and isinstance(hint, type):
        kind: type = subclasses(hint)[node["kind"]]
        types = _field_types(kind)
        return kind(**{name: decoded(part, types[name], tensors) for name, part in node["fields"].items()})
    raise ValueError(f"{str(node)[:40]} is not of the type {hint}")


def _one_of(node: object, hints: tuple[object, ...], tensors: Tensors) -> object:
    for hint in hints[1:]:
        with suppress(*MALFORMED):
            return decoded(node, hint, tensors)
    return decoded(node, hints[0], tensors)


@cache
def _field_types(kind: type) -> dict[str, object]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _element_types(hint: object) -> list[type]:
    if isinstance(hint, type) and issubclass(hint, np.generic):
        return [hint]
    return [kind for argument in get_args(hint) for kind in _element_types(argument)]


def _array(name: str, hint: object, tensors: Tensors) -> NDArray[np.generic]:
    array = tensors[name]
    is_array_type = get_origin(hint) not in (list, tuple)
    if not (is_array_type and any(np.issubdtype(array.dtype, kind) for kind in _element_types(hint))):
        raise ValueError(f"{name} has the wrong type")
    if array.dtype.kind == "f" and not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
        raise ValueError(f"{name} is not finite")
    if array.dtype == bool and array.view(np.uint8).max(initial=0) > 1:
        raise ValueError(f"{name} is out of range")
    return array


def require_shape(array: NDArray[np.generic] | None, *shape: int) -> None:
    """For the checks of what a file held. An array that is absent passes."""
    if array is not None and array.shape != shape:
        raise ValueError(f"an array has the shape {array.shape}, not {shape}")


def require_rows(offsets: NDArray[np.int64], indices: NDArray[np.int32], shape: tuple[int, int]) -> None:
    """Raise unless these are the compressed rows of a matrix of this shape."""
    require_shape(offsets, shape[0] + 1)
    require_shape(indices, offsets[-1])
    ascending = offsets[0] == 0 and (offsets[1:] >= offsets[:-1]).all()
    if not ascending or indices.view(np.uint32).max(initial=0) >= shape[1]:
        raise ValueError("an offset or an index is out of range")


def require_positive(*numbers: float, or_zero: bool = False) -> None:
    for number in numbers:
        if not 0 <= number <= 1e100 or (number == 0 and not or_zero):
            raise ValueError(f"the number {number} is out of range")
