"""Whatever holds ids, as 64-bit integers or as text."""

import re
import sys
from contextlib import suppress
from decimal import Decimal
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.ids import parse_integers
from fastmf._kernels.sorted_ids import sorting_keys
from fastmf.data.arrays import RowError, Text, is_text, nulls, plain, to_arrow, to_numpy

if TYPE_CHECKING:
    import pyarrow as pa

# Integers are int64, or uint64 if one of them needs it.
IdArray: TypeAlias = NDArray[np.integer] | Text
# Under 9e15, where a float still stands for one integer.
WHOLE_FLOAT = r"^(0|-?[1-9]\d{0,14}|-?[1-8]\d{15})[.,]0$"


def kind_of(ids: IdArray) -> str:
    return "text" if isinstance(ids, Text) else "integer"


def normalized(ids: Any, role: str) -> IdArray:
    """From a list, a NumPy or Arrow array, a Series or a single id."""
    if isinstance(ids, Text):
        return ids
    if isinstance(ids, np.ndarray):
        return _from_numpy(ids, role)
    if isinstance(ids, str | bytes) or not hasattr(ids, "__iter__"):
        return _from_objects([ids.as_py() if hasattr(ids, "as_py") else ids], role)
    library = type(ids).__module__.partition(".")[0]
    if library not in ("pyarrow", "pandas", "polars"):
        return _from_objects(ids if isinstance(ids, list) else list(ids), role)
    if len(getattr(ids, "shape", ())) > 1:
        raise ValueError(f"the {role} ids must be one column, not a table of shape {ids.shape}")
    if isinstance(getattr(ids, "dtype", None), np.dtype):
        return _from_numpy(np.asarray(ids), role)

    import pyarrow as pa

    if library != "pyarrow":
        ids = ids.to_arrow() if library == "polars" else pa.array(ids)
    array = plain(ids)
    if array.null_count:
        raise RowError(nulls(array).argmax(), f"the {role} id is empty")
    if is_text(array):
        return Text.from_arrow(array)
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        return _from_numpy(to_numpy(array), role)
    if pa.types.is_decimal(array.type) and array.type.scale == 0:  # How databases export whole numbers.
        return integers_if_plain(as_text(array))
    return _from_objects(array.to_pylist(), role)


def _from_numpy(ids: NDArray[Any], role: str) -> IdArray:
    if ids.ndim > 1:
        raise ValueError(f"the {role} ids must be one column, not an array of shape {ids.shape}")
    ids = ids.reshape(-1)
    if ids.dtype.kind == "f":
        # From here on a float stands for several integers, so ids may have been merged.
        exact = (ids == np.trunc(ids)) & (np.abs(ids) < 2.0 ** min(np.finfo(ids.dtype).nmant + 1, 63))
        if not exact.all():
            row = int(exact.argmin())
            bad = ids[row]
            cause = "is empty" if np.isnan(bad) else f"{bad} is a float that stands for no one integer"
            raise RowError(row, f"the {role} id {cause}")
    elif ids.dtype.kind in "mM":
        raise TypeError(f"{role} ids must be integers or text, not {ids.dtype}")
    elif ids.dtype.kind not in "iu":
        return _from_objects(ids.tolist(), role)
    huge = ids.dtype.kind == "u" and ids.max(initial=0) >= 2**63
    return np.ascontiguousarray(ids, np.uint64 if huge else np.int64)


def _from_objects(ids: list[Any], role: str) -> IdArray:
    types = set(map(type, ids))
    if all(issubclass(kind, Integral) and kind is not bool for kind in types):
        try:
            return np.array(ids if types == {int} else list(map(int, ids)), np.int64)
        except OverflowError:
            if min(ids) < 0 or max(ids) >= 2**64:
                raise ValueError(f"the {role} ids do not fit in 64 bits: give them as text") from None
            return np.array(ids, np.uint64)
    if all(issubclass(kind, str) for kind in types):
        if len(ids) < 1000 or "pandas" not in sys.modules:
            return Text.from_strings(ids)
        import pyarrow as pa

        return Text.from_arrow(pa.array(ids, pa.large_string()))
    if all(issubclass(kind, bytes | UUID | Decimal) for kind in types):
        spelled = {one: _spelled(one) for one in set(ids)}
        return _from_objects([spelled[one] for one in ids], role)
    for row, one in enumerate(ids):
        if is_gap(one):
            raise RowError(row, f"the {role} id is empty")
    if all(issubclass(kind, Integral | float | np.floating) and kind is not bool for kind in types):
        return _from_numpy(np.array(ids), role)
    names = " and ".join(sorted(kind.__name__ for kind in types))
    raise TypeError(f"{role} ids must be all integers or all text, not {names}")


def is_gap(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell
    return cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, float) and cell != cell)


def _spelled(one: bytes | UUID | Decimal) -> str | int | float:
    """Bytes are the text that they hold, if any; else a UUID, or else hexadecimal digits."""
    if isinstance(one, Decimal):
        return int(one) if one == one.to_integral_value() else float(one)
    if isinstance(one, UUID):
        return str(one)
    with suppress(UnicodeDecodeError):
        if one.decode().isprintable():
            return one.decode()
    return str(UUID(bytes=one)) if len(one) == 16 else one.hex()


def as_text(ids: "IdArray | pa.Array") -> Text:
    return ids if isinstance(ids, Text) else Text.from_arrow(to_arrow(ids).cast("large_string"))


def taken(ids: IdArray, positions: NDArray[np.integer]) -> IdArray:
    return Text.from_arrow(ids.take(positions)) if isinstance(ids, Text) else _from_numpy(ids[positions], "")


def joined(pieces: list[IdArray]) -> "pa.Array":
    """As text, unless one type of integer holds them all."""
    import pyarrow as pa

    arrays = [to_arrow(piece) for piece in pieces if len(piece)] or [to_arrow(pieces[0])]
    if len({array.type for array in arrays}) > 1:
        unsigned = all(isinstance(piece, np.ndarray) and piece.min(initial=0) >= 0 for piece in pieces)
        arrays = [array.cast("uint64" if unsigned else "large_string") for array in arrays]
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _integers_or_misfit(ids: Text) -> NDArray[np.integer] | int:
    """The integers that print exactly as these texts, or else the first row that stands in the way."""
    integers = np.empty(len(ids), np.int64)
    row = parse_integers(ids.offsets, ids.data, integers)
    if row == len(ids):
        return integers
    if ids[row].isdecimal() and len(ids[row]) in (19, 20):
        with suppress(ValueError):
            unsigned = to_arrow(ids).cast("uint64")
            if unsigned.cast("large_string").equals(to_arrow(ids)):
                return to_numpy(unsigned)
    return row


def integers_if_plain(ids: Text) -> IdArray:
    """Integers, if all of them would print exactly as they are written; so `007` stays text."""
    parsed = _integers_or_misfit(ids)
    return ids if isinstance(parsed, int) else parsed


def as_integers(ids: IdArray, role: str) -> NDArray[np.integer]:
    """Text may be written as `33` or as `33.0`."""
    if not isinstance(ids, Text):
        return ids
    parsed = _integers_or_misfit(ids)
    if isinstance(parsed, int) and re.fullmatch(r"[-\d.,]+", ids[parsed]):  # Spares other text the pass.
        import pyarrow.compute as pc

        whole = pc.replace_substring_regex(to_arrow(ids), WHOLE_FLOAT, r"\1")
        parsed = _integers_or_misfit(Text.from_arrow(whole))
    if not isinstance(parsed, int):
        return parsed
    raise RowError(parsed, f"the {role} id {ids[parsed]!r} is text, but the model's {role} ids are integers")


def integers_if_whole(distinct: Text, role: str) -> IdArray:
    """pandas writes `33.0` in a column that once had a gap. Both spellings together may be two ids or one."""
    try:
        integers = as_integers(distinct, role)
    except RowError:
        return distinct
    order = np.argsort(integers)
    for at in np.flatnonzero(np.diff(integers[order]) == 0)[:1]:
        one, other = sorted(distinct[row] for row in order[at : at + 2])
        raise ValueError(
            f"the {role} ids {one!r} and {other!r} both occur: write them alike if they are one {role}, "
            "or else give them as a text column of a frame or a Parquet file"
        )
    return integers


def ascending_order(ids: IdArray) -> NDArray[np.intp]:
    """Text is sorted by 8 of its bytes as a number, which is far quicker, and in full where those tie."""
    if not isinstance(ids, Text):
        return np.argsort(ids)
    keys = np.empty(len(ids), np.uint64)
    sorting_keys(ids.offsets, ids.data, keys)
    order = np.argsort(keys)
    ties = np.diff(keys[order]) == 0
    if ties.any():
        import pyarrow.compute as pc

        tied = np.r_[ties, False] | np.r_[False, ties]
        order[tied] = order[tied][to_numpy(pc.array_sort_indices(ids.take(order[tied])))]
    return order


def kernel_form(ids: IdArray) -> tuple[NDArray[np.int64], NDArray[np.uint8] | None]:
    return (ids.offsets, ids.data) if isinstance(ids, Text) else (ids.view(np.int64), None)
