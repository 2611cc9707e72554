"""Turning what a caller passes into arrays of real numbers, without copying what is already one."""

import copy
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def as_floats(name: str, values: Any) -> Array:
    """A float64 or float32 array. Missing values become NaN, which `require_finite` reports."""
    if type(values) is np.ndarray and values.dtype in FLOATS and values.flags.aligned:
        return values
    if is_sparse(values):
        values = values.toarray()
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, as_floats(name, values.data))
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        return np.require(array, np.float32 if array.dtype == np.float32 else np.float64, "A")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from error


def is_sparse(values: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # Whoever holds a sparse matrix has imported this.
    return sparse is not None and sparse.issparse(values)


def as_matrix(name: str, values: Any) -> Any:
    """A two-dimensional float array, or a checked float64 CSR matrix with sorted rows and no repeats."""
    sparse = type(values) is not np.ndarray and is_sparse(values)
    matrix: Any = values if sparse else as_floats(name, values)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"{name} must be a matrix with rows and columns, not of shape {matrix.shape}")
    if not sparse:
        return matrix

    from scipy.sparse import csr_array

    matrix = copy.copy(matrix)  # The check may replace its arrays.
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    matrix = matrix.tocsr()
    arrays = as_floats(name, matrix.data).astype(np.float64, copy=False), matrix.indices, matrix.indptr
    matrix = csr_array(tuple(map(np.ascontiguousarray, arrays)), matrix.shape)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def as_targets(name: str, values: Any, rows: int) -> Array:
    targets = as_floats(name, values).astype(np.float64, copy=False)
    if targets.ndim not in (1, 2) or len(targets) != rows or targets.size == 0:
        raise ValueError(f"{name} must have shape ({rows},) or ({rows}, k), not {targets.shape}")
    return targets


def as_weights(name: str, values: Any, rows: int) -> Array | None:
    if values is None:
        return None
    weights = as_floats(name, values).astype(np.float64, copy=False)
    if weights.shape != (rows,):
        raise ValueError(f"{name} must have shape ({rows},), not {weights.shape}")
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        require_finite(name, weights)
        row = int(np.argmax(weights < 0))
        cause = f"row {row} has {weights[row]}" if weights.any() else "all are zero"
        raise ValueError(f"{name} must be at least 0 and not all zero, but {cause}")
    return weights


def require_finite(name: str, values: Any) -> None:
    sparse = is_sparse(values)
    finite = np.isfinite(values.data if sparse else values)
    if finite.all():
        return
    first = int(np.argmin(finite))
    place = np.unravel_index(first, finite.shape)
    if sparse:
        place = (np.searchsorted(values.indptr, first, side="right") - 1, values.indices[first])
    where = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False))
    raise ValueError(f"{name} must not hold NaN or infinity, but has {values[place]} in {where}")
