"""Matrix products by SciPy's BLAS, which the factorizations use too.

NumPy brings a BLAS of its own. Taking turns with the two makes their threads compete for the CPUs.
"""

from typing import Any

from scipy.linalg import blas

from fastmf.linear.inputs import Array, is_sparse


def _as_fortran(matrix: Array) -> tuple[Array, bool]:
    """The matrix or its transpose, whichever BLAS can read in place, and whether it is the transpose."""
    return (matrix, False) if matrix.strides[0] < matrix.strides[1] else (matrix.T, True)


def product(left: Any, right: Array) -> Array:
    if is_sparse(left) or left.size == 0 or right.size == 0:
        return left @ right
    a, a_turned = _as_fortran(left)
    if right.ndim == 1:
        return blas.dgemv(1.0, a, right, trans=a_turned)
    if right.shape[1] == 1:
        return product(left, right[:, 0])[:, None]
    b, b_turned = _as_fortran(right)
    return blas.dgemm(1.0, a, b, trans_a=a_turned, trans_b=b_turned)


def add_gram(G: Array, block: Array) -> Array:
    """G + blockᵀblock: the upper triangle only, in place."""
    a, turned = _as_fortran(block)
    return blas.dsyrk(1.0, a, 1.0, G, trans=not turned, overwrite_c=True)
