"""One pass over A that gives the residual r = b − Ax and AᵀWr, both in double-double.

With an intercept, x has one entry more than A has columns, and the first belongs to a column of ones.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free

from fastmf._kernels.double_double cimport (
    LANES, Pair, Sums, add_dot, add_lanes, plus, subtract_multiple, tidy, times
)

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    TILE = 4 * LANES  # Rows taken at a time.
    STRIDE = TILE + LANES  # Of the tile's columns; a power of two would crowd a few cache sets.
    PART_ENTRIES = 1 << 19
    MAX_PARTS = 64


cdef double add_rows(
    const floating[:, :] A, const double[:] b, const double[:] weights, const double[:, ::1] x,
    Py_ssize_t start, Py_ssize_t stop, double* tile, Sums* sums,
) noexcept nogil:
    """Add these rows' share of AᵀWr to `sums`, and return their share of rᵀWr."""
    cdef Py_ssize_t n = A.shape[1], width = x.shape[1], first = width - n, rows, i, j
    cdef double high[TILE]
    cdef double low[TILE]
    cdef double squares = 0
    cdef Pair residual, weighted
    for i in range(first * STRIDE):
        tile[i] = 1
    while start < stop:
        rows = min(<Py_ssize_t> TILE, stop - start)
        if A.strides[0] < A.strides[1]:  # Read A in the order in which it lies.
            for j in range(n):
                for i in range(rows):
                    tile[(first + j) * STRIDE + i] = A[start + i, j]
        else:
            for i in range(rows):
                for j in range(n):
                    tile[(first + j) * STRIDE + i] = A[start + i, j]
        for i in range(rows):
            high[i], low[i] = b[start + i], 0
        for j in range(width):
            subtract_multiple(high, low, tile + j * STRIDE, Pair(x[0, j], x[1, j]), rows)
        for i in range(rows):
            residual = tidy(Pair(high[i], low[i]))
            weighted = times(weights[start + i], residual)
            high[i], low[i] = weighted.high, weighted.low
            squares += residual.high * weighted.high
        for i in range(rows, TILE):
            high[i] = low[i] = 0
        for j in range(width):
            add_dot(sums + j, tile + j * STRIDE, high, low, TILE)
        start += rows
    return squares


def dense_descent(
    const floating[:, :] A, const double[:] b, const double[:] weights, const double[:, ::1] x,
    double[:] descent, int n_threads,
):
    """Write AᵀWr to `descent` and return rᵀWr. The rows of `x` are its high and low parts."""
    cdef Py_ssize_t m = A.shape[0], width = x.shape[1], part, j
    # The parts depend on the shape alone, so the sums are the same on any number of threads.
    cdef Py_ssize_t parts = max(1, min(m * width // PART_ENTRIES, m // (8 * TILE), <Py_ssize_t> MAX_PARTS))
    cdef Sums* sums = <Sums*> calloc(parts * width, sizeof(Sums))
    cdef double* tiles = <double*> calloc(parts * width * STRIDE, sizeof(double))
    cdef double squares[MAX_PARTS]
    cdef Pair total
    try:
        if sums == NULL or tiles == NULL:
            raise MemoryError
        with nogil:
            for part in prange(parts, num_threads=min(n_threads, parts), schedule="dynamic"):
                squares[part] = add_rows(
                    A, b, weights, x, m * part // parts, m * (part + 1) // parts,
                    tiles + part * width * STRIDE, sums + part * width,
                )
            for j in range(width):
                total = Pair(0, 0)
                for part in range(parts):
                    total = add_lanes(total, sums + part * width + j)
                descent[j] = total.high
        return sum([squares[part] for part in range(parts)])
    finally:
        free(sums)
        free(tiles)


def sparse_descent(
    const index[:] indptr, const index[:] indices, const double[:] values, const double[:] b,
    const double[:] weights, const double[:, ::1] x, Py_ssize_t first, double[:, ::1] descent,
):
    """The same for a CSR matrix whose columns start at x[first]. Adds to `descent`: rows of (high, low)."""
    cdef Pair* sums = <Pair*> &descent[0, 0]
    cdef Pair residual, weighted
    cdef Py_ssize_t i, j, entry
    cdef double squares = 0
    with nogil:
        for i in range(b.shape[0]):
            residual = Pair(b[i], 0)
            if first:
                residual = plus(residual, Pair(-x[0, 0], -x[1, 0]))
            for entry in range(indptr[i], indptr[i + 1]):
                j = first + indices[entry]
                residual = plus(residual, times(-values[entry], Pair(x[0, j], x[1, j])))
            residual = tidy(residual)
            weighted = times(weights[i], residual)
            squares += residual.high * weighted.high
            if first:
                sums[0] = tidy(plus(sums[0], weighted))
            for entry in range(indptr[i], indptr[i + 1]):
                j = first + indices[entry]
                sums[j] = tidy(plus(sums[j], times(values[entry], weighted)))
    return squares
