"""Frames as matrices with column names."""

from collections import Counter
from typing import Any

import numpy as np

from fastmf.linear.inputs import Array, is_sparse


def is_frame(values: Any) -> bool:
    return hasattr(values, "columns") or (isinstance(values, dict) and not is_sparse(values))


def frame_matrix(frame: Any, wanted: list[str] | None = None) -> tuple[Array, list[str]]:
    """The wanted columns, or all, as a float64 matrix, and their names."""
    from fastmf.data.tables import as_table

    if hasattr(frame, "reset_index"):  # A pandas index is no feature, even a named one.
        frame = frame.reset_index(drop=True)
    table = as_table(frame)
    names = table.column_names if wanted is None else wanted
    matrix = np.empty((table.num_rows, len(names)), order="F")
    counts = Counter(table.column_names)
    for at, name in enumerate(names):
        if counts[name] != 1:
            cause = "more than one" if counts[name] else "no"
            raise ValueError(f"there is {cause} column {name!r}; the columns are {table.column_names}")
        matrix[:, at] = _numbers(table[name], name)
    return matrix, names


def _numbers(column: Any, name: str) -> Array:
    import pyarrow as pa

    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    tests = (
        pa.types.is_floating,
        pa.types.is_integer,
        pa.types.is_boolean,
        pa.types.is_decimal,
        pa.types.is_null,
    )
    if not any(test(kind) for test in tests):
        raise TypeError(f"column {name!r} must hold numbers, not {_first_other(column) or kind}")
    numbers = column.cast(kind).cast("float64", safe=False).to_numpy()
    if not (finite := np.isfinite(numbers)).all():
        raise ValueError(
            f"column {name!r} is missing or infinite in row {np.argmin(finite) + 1} of {len(finite)}"
        )
    return numbers


def _first_other(column: Any) -> str:
    for row, cell in enumerate(column, 1):
        try:
            float(cell.as_py() or 0)
        except (TypeError, ValueError):
            return f"{cell.as_py()!r} in row {row} of {len(column)}"
    return ""
