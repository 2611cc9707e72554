"""Turning what a caller passes into arrays of real numbers, without copying what is already one."""

import copy
import sys
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray

Doubles = NDArray[np.float64]
Floats = NDArray[np.floating]
Indices = NDArray[np.intp]
Matrix: TypeAlias = "Floats | csr_array"
Given: TypeAlias = "ArrayLike | sparray"


def is_sparse(values: object) -> TypeGuard["sparray"]:
    sparse = sys.modules.get("scipy.sparse")  # Whoever holds a sparse matrix has imported this.
    return sparse is not None and sparse.issparse(values)


def as_floats(name: str, values: Given) -> Floats:
    """A float64 or float32 array. Missing values become NaN, which `require_finite` reports."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, as_floats(name, values.data))
    if is_sparse(values):
        values = values.toarray()
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        return np.require(array, np.float32 if array.dtype == np.float32 else np.float64, "A")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from error


def precision_of(values: object) -> float:
    """The gap between 1 and the next number, in the type that these values come in."""
    dtype = getattr(values, "dtype", None)
    return float(np.finfo(dtype if isinstance(dtype, np.dtype) and dtype.kind == "f" else np.float64).eps)


def as_matrix(name: str, values: Given) -> Matrix:
    """A two-dimensional float array, or a checked float64 CSR matrix with sorted rows and no repeats."""
    matrix = values if is_sparse(values) else as_floats(name, values)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"{name} must be a matrix with rows and columns, not of shape {matrix.shape}")
    if isinstance(matrix, np.ndarray):
        return matrix
    if matrix.shape[1] >= 2**31:
        raise ValueError(f"{name} must have fewer than 2^31 columns, not {matrix.shape[1]:,}")

    from scipy.sparse import csr_array

    given = copy.copy(matrix)  # The check may replace its arrays.
    if hasattr(given, "check_format"):
        given.check_format(full_check=True)
    rows = given.tocsr()
    arrays = as_floats(name, rows.data).astype(np.float64, copy=False), rows.indices, rows.indptr
    rows = csr_array(tuple(map(np.ascontiguousarray, arrays)), rows.shape)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def as_targets(name: str, values: Given, rows: int) -> Doubles:
    targets = as_floats(name, values).astype(np.float64, copy=False)
    if targets.ndim not in (1, 2) or len(targets) != rows or targets.size == 0:
        raise ValueError(f"{name} must have shape ({rows},) or ({rows}, k), not {targets.shape}")
    return targets


def as_weights(name: str, values: ArrayLike | None, rows: int) -> Doubles | None:
    if values is None:
        return None
    weights = as_floats(name, values).astype(np.float64, copy=False)
    if weights.shape != (rows,):
        raise ValueError(f"{name} must have shape ({rows},), not {weights.shape}")
    require_finite(name, weights)
    row = int(np.argmin(weights))
    if weights[row] < 0 or not weights.any():
        cause = f"row {row} has {weights[row]}" if weights.any() else "all are zero"
        raise ValueError(f"{name} must be at least 0 and not all zero, but {cause}")
    return weights


def require_finite(name: str, values: Matrix) -> None:
    finite = np.isfinite(values if isinstance(values, np.ndarray) else values.data)
    if finite.all():
        return
    first = int(np.argmin(finite))
    place = np.unravel_index(first, finite.shape)
    if not isinstance(values, np.ndarray):
        place = (np.searchsorted(values.indptr, first, side="right") - 1, values.indices[first])
    where = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False))
    raise ValueError(f"{name} must not hold NaN or infinity, but has {values[place]} in {where}")
