"""SciPy's sparse matrices as interactions. SciPy itself does not check the indices that it holds."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf._system.limits import require_memory
from fastmf.data.arrays import RowError
from fastmf.data.compressing import pairs_ascend
from fastmf.data.ids.index import MAX_IDS, Ids
from fastmf.data.interactions import Interactions
from fastmf.data.matrix import Rows, row_numbers
from fastmf.data.read.entries import checked, narrowed


def is_sparse(source: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source)


def from_sparse(matrix: Any, duplicates: str | None, borrow: bool) -> Interactions:
    if matrix.ndim != 2 or max(matrix.shape) > MAX_IDS:
        raise ValueError(f"a matrix must have two sides of at most {MAX_IDS:,}, not shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"the values must be real numbers, not {matrix.dtype}")
    require_memory(32 * sum(matrix.shape), f"a matrix of shape {matrix.shape}")
    if matrix.format == "bsr":
        matrix = matrix.copy()
        matrix.check_format()
    if matrix.format in ("csr", "csc"):
        order = slice(None, None, 1 if matrix.format == "csr" else -1)
        offsets = _offsets(matrix.indptr, matrix.shape[order][0], len(matrix.indices))
        major = row_numbers(offsets)
        rows, columns = (major, matrix.indices[: len(major)])[order]
        values = matrix.data[: len(major)]
    else:
        matrix = matrix.tocoo(copy=False)
        rows, columns, values = matrix.row, matrix.col, matrix.data
    if not rows.shape == columns.shape == values.shape:
        raise ValueError("the matrix has different numbers of indices and values")
    users = _codes(rows, matrix.shape[0], "row", borrow or matrix.format == "csr")
    items = _codes(columns, matrix.shape[1], "column", borrow or matrix.format == "csc")
    try:
        checked(values, "value")
    except RowError as error:
        raise ValueError(f"row {users[error.row]}, column {items[error.row]}: {error.cause}") from None
    names = {"user": "row", "item": "column"} | ({} if values.dtype == bool else {"value": "value"})
    values = values if borrow and can_borrow(values, "value") else narrowed(values, "value")
    ids = Ids.range(matrix.shape[0]), Ids.range(matrix.shape[1])
    by_item = None
    if borrow and matrix.format == "csc" and pairs_ascend(items, users):
        by_item = Rows(offsets, users, values.astype(np.float32, copy=False), None, matrix.shape[0])
    return Interactions(*ids, users, items, values, duplicates=duplicates, columns=names, _by_item=by_item)


def can_borrow(array: Any, role: str) -> bool:
    """Whether the kernels can read this array where it lies."""
    types = {"value": ("f4", "f8", "i8"), "time": ("i4", "i8", "f8"), "weight": ("f4",)}[role]
    return (
        isinstance(array, np.ndarray)
        and array.flags.c_contiguous
        and array.flags.aligned
        and array.dtype in types
    )


def _offsets(indptr: NDArray[Any], n_rows: int, n_stored: int) -> NDArray[np.int64]:
    shaped = indptr.shape == (n_rows + 1,) and indptr.dtype.kind in "iu"
    if not shaped or indptr[0] != 0 or indptr[-1] > n_stored or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"the matrix's indptr is broken: it must be {n_rows + 1} offsets rising from 0")
    return np.ascontiguousarray(indptr, np.int64)


def _codes(indices: NDArray[Any], size: int, axis: str, shared: bool) -> NDArray[np.int32]:
    if indices.dtype.kind not in "iu":
        raise TypeError(f"the matrix's {axis} indices must be integers, not {indices.dtype}")
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        entry = int(((indices < 0) | (indices >= size)).argmax())
        raise ValueError(
            f"entry {entry} of the matrix has {axis} index {indices[entry]}, outside 0 to {size - 1}; "
            "indices start at 0"
        )
    return indices.astype(np.int32, order="C", copy=not shared)
