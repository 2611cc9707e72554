"""Arrays and frames with missing cells: as numbers with NaN, and back with only the gaps changed."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Doubles
from fastmf.data.arrays import nulls, plain, to_arrow, to_numpy
from fastmf.linear.frames import is_frame, library_of, numbers_of, table_of
from fastmf.linear.inputs import as_floats, is_sparse

if TYPE_CHECKING:
    import pyarrow as pa


class GappyArray:
    names = None

    def __init__(self, source: Any) -> None:
        if is_sparse(source):
            raise TypeError("X must be dense, with NaN in its gaps; for a sparse matrix use BayesianALS")
        self.source = np.array(source, object) if isinstance(source, list | tuple) else source
        self.numbers: Doubles = as_floats("X", self.source).astype(np.float64, copy=False)
        if self.numbers.ndim != 2:
            raise ValueError(f"X must have rows and columns, not the shape {self.numbers.shape}")

    def filled(self, estimates: Doubles) -> NDArray[np.generic]:
        cells, gaps = np.array(self.source), np.isnan(self.numbers)
        if cells.dtype == object or (cells.dtype.kind != "f" and gaps.any()):
            cells = cells.astype(object)  # Python compares an integer with a float exactly.
            if (cells[~gaps] == self.numbers[~gaps]).all():
                cells = self.numbers.copy()
        places = np.flatnonzero(gaps)
        cells.put(places, estimates.take(places))
        return cells


class GappyFrame:
    def __init__(self, source: Any) -> None:
        self.source, self.library = source, library_of(source)
        self.table = table_of(source)
        self.names: list[str] = self.table.column_names
        self.numbers: Doubles = np.empty(self.table.shape, order="F")
        for at, column in enumerate(self.table.columns):
            self.numbers[:, at] = numbers_of(column, self.names[at])

    def filled(self, estimates: Doubles) -> Any:
        import pyarrow as pa

        source, table, gaps = self.source, self.table, np.isnan(self.numbers)
        changed = {
            at: _filled_column(plain(table.column(at)), gaps[:, at], estimates[:, at])
            for at in np.flatnonzero(gaps.any(axis=0)).tolist()
        }
        if self.library == "pandas":
            pandas, columns = sys.modules["pandas"], [column for _, column in source.items()]
            for at, cells in changed.items():
                dtype = columns[at].dtype if cells.type == table.field(at).type else None
                columns[at] = pandas.Series(cells.to_numpy(zero_copy_only=False), source.index, dtype)
            frame = pandas.concat(columns, axis=1).set_axis(source.columns, axis=1).copy()
            frame.attrs = source.attrs
            return frame
        if self.library == "polars":
            return source.with_columns(
                sys.modules["polars"].Series(self.names[at], changed[at]) for at in changed
            )
        if isinstance(source, dict):
            return source | {
                key: changed[at].to_numpy(False) for at, key in enumerate(source) if at in changed
            }
        columns = [changed.get(at, plain(column)) for at, column in enumerate(table.columns)]
        fields = [field.with_type(column.type) for field, column in zip(table.schema, columns, strict=True)]
        # Metadata may describe the old types, as that of pandas does.
        schema = table.schema if pa.schema(fields) == table.schema else pa.schema(fields)
        return (pa.RecordBatch if isinstance(source, pa.RecordBatch) else pa.Table).from_arrays(
            columns, schema=schema
        )


def _filled_column(cells: "pa.Array", gaps: NDArray[np.bool_], estimates: Doubles) -> "pa.Array":
    """Floats and decimals keep their type. So do integers that float64 cannot hold; others become that."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, inside = cells.type, 1 - 2.0**-50
    if pa.types.is_decimal(kind):
        limit = (10.0**kind.precision - 1) / 10.0**kind.scale * inside
        estimates = estimates.clip(-limit, limit)
    elif pa.types.is_integer(kind) and max(map(abs, _extremes(cells))) > 2**53:
        limits = np.iinfo(to_numpy(cells).dtype)
        estimates = estimates.round().clip(limits.min * inside, limits.max * inside)
    elif not pa.types.is_floating(kind):
        cells = cells.cast("float64")
    return pc.if_else(to_arrow(gaps), to_arrow(estimates).cast(cells.type, safe=False), cells)


def _extremes(cells: "pa.Array") -> tuple[int, int]:
    known = to_numpy(cells)[~nulls(cells)]
    return int(known.min(initial=0)), int(known.max(initial=0))


def with_gaps(X: object) -> GappyArray | GappyFrame:
    """X's `numbers` and column `names`, and a way to have it `filled` from estimates of the same shape."""
    table = GappyFrame(X) if is_frame(X) else GappyArray(X)
    infinite = np.isinf(table.numbers)
    if infinite.any():
        row, at = np.argwhere(infinite)[0].tolist()
        column = at if table.names is None else table.names[at]
        raise ValueError(f"X is infinite in row {row}, column {column!r}; only NaN and null mark a gap")
    return table
