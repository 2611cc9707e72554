"""Frames as matrices with column names."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmf.data.arrays import nulls, plain, to_numpy
from fastmf.linear.inputs import Doubles, Floats, as_floats, is_sparse, precision_of

if TYPE_CHECKING:
    import pyarrow as pa


def is_frame(values: object) -> bool:
    return hasattr(values, "columns") or (isinstance(values, dict) and not is_sparse(values))


def library_of(value: object) -> str:
    """The name of pandas or Polars for their frames, subclasses included, and otherwise ""."""
    loaded = (name for name in ("pandas", "polars") if name in sys.modules)
    return next((name for name in loaded if isinstance(value, sys.modules[name].DataFrame)), "")


def table_of(frame: Any) -> "pa.Table":
    from fastmf.data.read.tables import as_table

    # A pandas index is no column, even a named one.
    return as_table(frame.reset_index(drop=True) if library_of(frame) == "pandas" else frame)


def numbers_of(column: "pa.ChunkedArray", name: str) -> Floats:
    """An Arrow column as floats, with NaN for null. Not copied if it is that already."""
    from pyarrow import types

    cells = plain(column)
    kinds = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    if not any(is_kind(cells.type) for is_kind in kinds):
        raise TypeError(f"column {name!r} must hold numbers, not {_first_other(cells) or cells.type}")
    numbers = to_numpy(cells if types.is_floating(cells.type) else cells.cast("float64", safe=False))
    return np.where(nulls(cells), np.nan, numbers) if cells.null_count else numbers


def _first_other(cells: "pa.Array") -> str:
    for row, cell in enumerate(cells, 1):
        try:
            float(cell.as_py() or 0)
        except (TypeError, ValueError):
            return f"{cell.as_py()!r} in row {row} of {len(cells)}"
    return ""


@dataclass
class Columns:
    """Columns of a frame, as matrices to set side by side. Floats are not copied."""

    names: list[str]
    blocks: list[Floats]

    @classmethod
    def of(cls, frame: Any, wanted: list[str] | None = None) -> "Columns":
        kinds = set(frame.dtypes.tolist()) if library_of(frame) == "pandas" else set()
        if kinds in ({np.dtype(np.float64)}, {np.dtype(np.float32)}):
            names = [str(name) for name in frame.columns.tolist()]
            if wanted in (None, names) and len(set(names)) == len(names):
                return cls(names, [as_floats("X", frame.to_numpy())])
        table = table_of(frame)
        counts = Counter(table.column_names)
        names = table.column_names if wanted is None else wanted
        if not names:
            raise ValueError("the frame has no columns")
        for name in names:
            if counts[name] != 1:
                cause = "more than one" if counts[name] else "no"
                raise ValueError(f"there is {cause} column {name!r}; the columns are {table.column_names}")
        return cls(names, [numbers_of(table[name], name)[:, None] for name in names])

    def precision(self) -> Doubles:
        return np.concatenate([np.full(block.shape[1], precision_of(block)) for block in self.blocks])

    def matrix(self) -> Floats:
        """Checked to be finite."""
        matrix = self.blocks[0] if len(self.blocks) == 1 else np.vstack([block.T for block in self.blocks]).T
        for at in np.flatnonzero(~np.isfinite(np.einsum("ij->j", matrix))).tolist():
            finite = np.isfinite(matrix[:, at])
            if not finite.all():
                place = f"row {np.argmin(finite) + 1} of {len(finite)}"
                raise ValueError(f"column {self.names[at]!r} is missing or infinite in {place}")
        return matrix
