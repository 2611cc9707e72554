"""Frames as matrices with column names."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmf.data.arrays import nulls, plain, to_numpy
from fastmf.linear.inputs import FLOATS, Array, as_floats, is_sparse

if TYPE_CHECKING:
    import pyarrow as pa


def is_frame(values: Any) -> bool:
    return hasattr(values, "columns") or (isinstance(values, dict) and not is_sparse(values))


def library_of(value: Any) -> str:
    """The name of pandas or Polars for their frames, subclasses included, and otherwise ""."""
    loaded = (name for name in ("pandas", "polars") if name in sys.modules)
    return next((name for name in loaded if isinstance(value, sys.modules[name].DataFrame)), "")


def table_of(frame: Any) -> "pa.Table":
    from fastmf.data.read.tables import as_table

    # A pandas index is no column, even a named one.
    return as_table(frame.reset_index(drop=True) if library_of(frame) == "pandas" else frame)


def numbers_of(column: Any, name: str) -> Array:
    """An Arrow column as float64, with NaN for null. Not copied if it is that already."""
    from pyarrow import types

    cells = plain(column)
    kinds = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    if not any(is_kind(cells.type) for is_kind in kinds):
        raise TypeError(f"column {name!r} must hold numbers, not {_first_other(cells) or cells.type}")
    numbers = to_numpy(cells if types.is_float64(cells.type) else cells.cast("float64", safe=False))
    return np.where(nulls(cells), np.nan, numbers) if cells.null_count else as_floats(name, numbers)


def _first_other(cells: "pa.Array") -> str:
    for row, cell in enumerate(cells, 1):
        try:
            float(cell.as_py() or 0)
        except (TypeError, ValueError):
            return f"{cell.as_py()!r} in row {row} of {len(cells)}"
    return ""


def frame_blocks(frame: Any, wanted: list[str] | None = None) -> tuple[Iterator[Array], list[str]]:
    """The wanted columns, or all, as matrices to set side by side, and their names. Floats are not copied."""
    kinds = set(frame.dtypes.tolist()) if library_of(frame) == "pandas" else set()
    if len(kinds) == 1 and kinds <= set(FLOATS):
        names = [str(name) for name in frame.columns.tolist()]
        if wanted in (None, names) and len(set(names)) == len(names):
            return iter([as_floats("X", frame.to_numpy())]), names
    table = table_of(frame)
    counts = Counter(table.column_names)
    names = table.column_names if wanted is None else wanted
    if not names:
        raise ValueError("the frame has no columns")
    for name in names:
        if counts[name] != 1:
            cause = "more than one" if counts[name] else "no"
            raise ValueError(f"there is {cause} column {name!r}; the columns are {table.column_names}")
    return (numbers_of(table[name], name)[:, None] for name in names), names


def frame_matrix(frame: Any, wanted: list[str] | None = None) -> tuple[Array, list[str]]:
    """The same as one matrix, which is checked to be finite."""
    blocks, names = frame_blocks(frame, wanted)
    matrix = block = next(blocks)
    if block.shape[1] < len(names):
        matrix = np.empty((len(block), len(names)), order="F")
        for at, column in enumerate(chain([block], blocks)):
            matrix[:, at] = column[:, 0]
    for at in np.flatnonzero(~np.isfinite(np.einsum("ij->j", matrix))).tolist():
        if not (finite := np.isfinite(matrix[:, at])).all():
            place = f"row {np.argmin(finite) + 1} of {len(finite)}"
            raise ValueError(f"column {names[at]!r} is missing or infinite in {place}")
    return matrix, names
