"""Matrix products, and sharing a pass over the rows among threads.

NumPy and SciPy each bring a BLAS. Taking turns with the two makes their threads compete for the CPUs, so what
runs between factorizations uses SciPy's, as they do.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from fastmf._system.threads import blas_limit, thread_count
from fastmf.linear.inputs import Doubles, Floats, Matrix


def lengths_of(columns: Floats) -> Doubles:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns, dtype=np.float64))


def _as_fortran(matrix: Floats) -> tuple[Floats, bool]:
    """The matrix or its transpose, whichever BLAS can read in place, and whether it is the transpose."""
    return (matrix, False) if matrix.strides[0] < matrix.strides[1] else (matrix.T, True)


def product(left: Matrix, right: Doubles) -> Doubles:
    if not isinstance(left, np.ndarray) or left.size == 0 or right.size == 0:
        return left @ right
    a, a_transposed = _as_fortran(left)
    if right.size == len(right):
        return blas.dgemv(1.0, a, right.ravel(), trans=a_transposed).reshape(-1, *right.shape[1:])
    b, b_transposed = _as_fortran(right)
    return blas.dgemm(1.0, a, b, trans_a=a_transposed, trans_b=b_transposed)


def add_gram(G: Doubles, block: Doubles) -> Doubles:
    """G + blockᵀblock: the upper triangle only, in place."""
    a, transposed = _as_fortran(block)
    return blas.dsyrk(1.0, a, 1.0, G, trans=not transposed, overwrite_c=True)


def csr_arrays(A: Matrix) -> tuple[NDArray[np.int64], NDArray[np.int32], Doubles]:
    """A sparse matrix as the kernels take it."""
    assert not isinstance(A, np.ndarray)
    return A.indptr.astype(np.int64, copy=False), A.indices.astype(np.int32, copy=False), A.data


def summed(share: Callable[[slice], Doubles], height: int, parts: int) -> Doubles:
    """The sum of `share` over equal parts of the rows, in order.

    `share` multiplies by NumPy's BLAS, which lets go of the GIL. One such product on each thread is up to
    twice as quick as leaving the threads to BLAS.
    """

    def of_part(part: int) -> Doubles:
        with np.errstate(all="ignore"):
            return share(slice(height * part // parts, height * (part + 1) // parts))

    with blas_limit(1), ThreadPoolExecutor(thread_count(None)) as pool:
        terms = pool.map(of_part, range(parts)) if parts > 1 else [of_part(0)]
        return reduce(lambda total, term: np.add(total, term, out=total), terms)
