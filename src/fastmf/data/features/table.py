"""Reading the attributes of users or items."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import RowError, is_text, nulls, plain, to_arrow, to_numpy
from fastmf.data.features.id_tables import faults_of, read_id_table
from fastmf.data.ids.encoding import Encoder, renumbered
from fastmf.data.ids.index import Ids
from fastmf.data.read.cells import seconds_of
from fastmf.data.read.entries import ids_of
from fastmf.data.read.sparse_matrices import is_sparse

if TYPE_CHECKING:
    import pyarrow as pa
    from scipy.sparse import csr_array

# Numbers with NaN for a missing one, lists of tags, or a whole matrix.
Column: TypeAlias = "NDArray[np.number] | pa.Array | csr_array"
YEAR_IN = "the year in "

_TITLE = r"\((?P<year>[12]\d{3})\)\s*$"
_DATE = r"^(?P<year>[12]\d{3})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?:$|[T ])"


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The id with code c is described by row `rows[c]` of each column."""

    ids: Ids
    rows: NDArray[np.intp]
    columns: dict[str, Column]
    texts: set[str]  # the columns that were plain text, and so may be prose


def read_features(source: object, role: str, known: Ids, tag_columns: Collection[str] = ()) -> FeatureTable:
    """From a frame, a file or (ids, matrix). A file's ids get the type of the `known` ones.

    The `tag_columns` are categories even where they look like numbers.
    """
    with faults_of(f"{role}_features", source):
        if isinstance(source, tuple) and len(source) == 2:
            label, given = "", ids_of(source[0], role, None, False)
            columns = _matrix_columns(source[1], len(given))
            texts: set[str] = set()
        else:
            given, id_name, table = read_id_table(source, role, known, tag_columns.__contains__)
            label = f" in column {id_name!r}"
            columns = _table_columns(table, tag_columns)
            texts = {name for name in table.column_names if is_text(table.column(name))}
        if not columns:
            raise ValueError("there are ids but no features")
        encoder = Encoder()
        codes = encoder.add(given)
        ids = renumbered(codes, *encoder.finish())
        if len(ids) < len(codes):
            repeated = ids.take([np.bincount(codes).argmax()])[0].as_py()
            raise ValueError(f"the {role} id {repeated!r}{label} has more than one row")
        known.locate(ids.take(range(min(1, len(ids)))), role)  # Raises for ids of another type.
    return FeatureTable(ids, np.argsort(codes), columns, texts)


def _finite(numbers: NDArray[np.number], name: str) -> NDArray[np.number]:
    if (infinite := np.isinf(numbers)).any():
        raise RowError(np.nonzero(infinite)[0][0], f"{name} holds an infinite value")
    return numbers


def _matrix_columns(matrix: "csr_array", n_ids: int) -> dict[str, Column]:
    matrix = matrix if is_sparse(matrix) else np.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != n_ids or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{n_ids:,} ids need as many rows of numbers, not {matrix.dtype} of shape {matrix.shape}"
        )
    if not is_sparse(matrix):
        return _numbered("matrix", _finite(matrix, "the matrix"))
    import scipy.sparse

    copy = matrix.copy()
    if hasattr(copy, "check_format"):
        copy.check_format()
    rows = scipy.sparse.csr_array(copy, dtype=np.float64)
    if np.isinf(rows.data).any():
        raise ValueError("the matrix holds an infinite value")
    rows.data[np.isnan(rows.data)] = 0
    return {f"sparse matrix of {matrix.shape[1]} columns": rows}


def _numbered(name: str, matrix: NDArray[np.number]) -> dict[str, Column]:
    return {f"{name}[{at} of {matrix.shape[1]}]": column for at, column in enumerate(matrix.T)}


def _table_columns(table: "pa.Table", tag_columns: Collection[str]) -> dict[str, Column]:
    import pyarrow as pa

    columns: dict[str, Column] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if table.column_names.count(name) > 1:
            raise ValueError(f"several columns are named {name!r}")
        cells, categorical = plain(column), name in tag_columns or pa.types.is_dictionary(column.type)
        try:
            if hasattr(cells.type, "value_type"):
                is_vector = pa.types.is_floating(cells.type.value_type) and not categorical
                columns |= _numbered(name, _vectors(cells, name)) if is_vector else {name: _tags(cells)}
            elif categorical or (is_text(cells) and cells.null_count < len(cells)):
                columns[name] = _tags(cells)
            else:
                columns[name] = _numbers(cells, name)
            if is_text(cells) or cells.null_count == len(cells):
                columns[YEAR_IN + name] = _years(cells)
        except pa.ArrowException:
            raise TypeError(f"column {name!r} must hold numbers, text or lists, not {cells.type}") from None
    return columns


def _numbers(cells: "pa.Array", name: str) -> NDArray[np.number]:
    import pyarrow as pa

    is_time = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    numbers = seconds_of(cells) if is_time else to_numpy(cells.cast("float64", safe=False))
    return _finite(np.where(nulls(cells), np.nan, numbers), f"column {name!r}")


def _years(cells: "pa.Array") -> NDArray[np.float64]:
    """Of dates such as 1995-12-15, and of titles such as `Heat (1995)`, which movie files are full of."""
    import pyarrow.compute as pc

    if not is_text(cells):
        return np.full(len(cells), np.nan)
    titled, year, month, day = (
        _numbers(part, "")
        for pattern in (_TITLE, _DATE)
        for part in pc.extract_regex(cells, pattern).flatten()
    )
    return np.fmax(titled, year + (month - 1) / 12 + (day - 1) / 372)


def _vectors(cells: "pa.Array", name: str) -> NDArray[np.float64]:
    """Lists of floats, such as embeddings, as a matrix."""
    lengths = to_numpy(cells.drop_null().value_lengths())
    if lengths.min(initial=2**31 - 1) < lengths.max(initial=0):
        raise ValueError(f"the lists of numbers in column {name!r} differ in length")
    matrix = np.full((len(cells), lengths.max(initial=0)), np.nan)
    matrix[~nulls(cells)] = _numbers(cells.flatten(), name).reshape(len(lengths), matrix.shape[1])
    return matrix


def _tags(cells: "pa.Array") -> "pa.Array":
    import pyarrow as pa
    import pyarrow.compute as pc

    if not hasattr(cells.type, "value_type"):
        cells = pc.split_pattern(cells.cast(pa.large_string()), "|")
    lengths = np.where(nulls(cells), 0, to_numpy(cells.value_lengths()))
    tags = pc.utf8_trim_whitespace(plain(cells.flatten()).cast(pa.large_string()))
    return pa.LargeListArray.from_arrays(to_arrow(np.r_[0, lengths.cumsum(dtype=np.int64)]), tags)
