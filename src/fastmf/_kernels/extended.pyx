"""One pass over the design D that gives the residual r = b − Dx and DᵀWr, both in double-double."""

from cython.parallel cimport prange, threadid
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastmf._kernels.design cimport (
    MAX_PARTS, Design, Matrix, at, design_of, index, on_line, parts_for, prefetch_share, round_up,
    vectorized, view, weight
)
from fastmf._kernels.double_double cimport (
    LANES, Pair, Sums, add_dot, add_lanes, plus, subtract_multiple, tidy, times
)

cdef enum:
    TILE = 8 * LANES  # Rows taken at a time.
    STRIDE = TILE + LANES  # Of the tile's columns; a power of two would crowd a few cache sets.
    PART_ENTRIES = 1 << 16


cdef inline void load_columns(double* tile, Matrix A, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, j, done = 0
    if A.row_step != 1:  # A few rows side by side, each read in the order in which it lies.
        for _ in range(rows // LANES):
            for j in range(A.columns):
                for i in range(LANES):
                    tile[j * STRIDE + done + i] = at(A, start + done + i, j)
            done += LANES
    for j in range(A.columns):
        for i in range(done, rows):
            tile[j * STRIDE + i] = at(A, start + i, j)
        for i in range(rows, round_up(rows, LANES)):
            tile[j * STRIDE + i] = 0


cdef vectorized add_tile(
    Design design, Py_ssize_t target, const Pair* x, Py_ssize_t start, Py_ssize_t rows,
    double* tile, Sums* sums, double* residuals, double* squares,
) noexcept nogil:
    cdef Py_ssize_t padded = round_up(rows, LANES), i, j
    cdef double high[TILE]
    cdef double low[TILE]
    cdef double weights[TILE]
    cdef Pair residual
    load_columns(tile + design.first * STRIDE, design.A, start, rows)
    for i in range(TILE):
        high[i] = low[i] = weights[i] = 0
    for i in range(rows):
        weights[i] = weight(design.weights, start + i)
    for i in range(rows if design.B.data else 0):
        high[i] = at(design.B, start + i, target)
    for j in range(design.width):
        subtract_multiple(high, low, tile + j * STRIDE, x[j], padded)
    for i in range(rows if residuals else 0):
        residuals[start + i] = high[i] + low[i]
    for i in range(padded):
        residual = tidy(Pair(high[i], low[i]))
        squares[i] += weights[i] * residual.high * residual.high
        residual = times(weights[i], residual)
        high[i], low[i] = residual.high, residual.low
    for j in range(design.width):
        prefetch_share(design.A, start + TILE, TILE, j)
        add_dot(sums + j, tile + j * STRIDE, high, low, padded)


cdef Py_ssize_t descent_scratch(Py_ssize_t width) noexcept nogil:
    return width * (2 * LANES + STRIDE) + LANES


cdef double descend(
    const Design* design, Py_ssize_t target, const Pair* x, Py_ssize_t start, Py_ssize_t stop,
    Pair* descent, double* residuals, double* scratch,
) noexcept nogil:
    """Add these rows' share of DᵀWr to `descent`, return their share of rᵀWr, and perhaps write r."""
    cdef Sums* sums = <Sums*> on_line(scratch)
    cdef double* tile = <double*> (sums + design.width)
    cdef double squares[TILE]
    cdef double total = 0
    cdef Py_ssize_t i
    memset(sums, 0, design.width * sizeof(Sums))
    memset(squares, 0, sizeof(squares))
    for i in range(design.first * TILE):
        tile[i] = 1
    for i from start <= i < stop by TILE:
        add_tile(design[0], target, x, i, min(<Py_ssize_t> TILE, stop - i), tile, sums, residuals, squares)
    for i in range(design.width):
        descent[i] = add_lanes(descent[i], sums + i)
    for i in range(min(<Py_ssize_t> TILE, stop - start)):
        total += squares[i]
    return total


cdef double gathered(Pair* shares, const double* squares, Py_ssize_t parts, double[:] descent) noexcept:
    """Add up the parts, in order, and free `shares`."""
    cdef Py_ssize_t width = descent.shape[0], part, j
    cdef double total = 0
    for part in range(parts):
        total += squares[part]
        for j in range(width if part else 0):
            shares[j] = plus(shares[j], shares[part * width + j])
    for j in range(width):
        descent[j] = shares[j].high + shares[j].low
    free(shares)
    return total


def dense_descent(A, b, weights, const double[:, ::1] x, double[:] descent, int n_threads):
    """Write DᵀWr to `descent` and return rᵀWr. The columns of `x` are its high and low parts.

    If x has one row more than A has columns, the first belongs to a column of ones.
    """
    cdef Design design = design_of(A, b, weights, x.shape[0] - A.shape[1])
    cdef Py_ssize_t m = design.A.rows, width = design.width, room = descent_scratch(width), part
    cdef Py_ssize_t parts = parts_for(m * width, max(<Py_ssize_t> PART_ENTRIES, 4 * TILE * width))
    cdef double squares[MAX_PARTS]
    n_threads = min(n_threads, parts)
    cdef Pair* shares = <Pair*> calloc(2 * parts * width + n_threads * room, sizeof(double))
    if shares == NULL:
        raise MemoryError
    for part in prange(parts, nogil=True, num_threads=n_threads, schedule="dynamic"):
        squares[part] = descend(
            &design, 0, <const Pair*> &x[0, 0], m * part // parts, m * (part + 1) // parts,
            shares + part * width, NULL, <double*> (shares + parts * width) + threadid() * room,
        )
    return gathered(shares, squares, parts, descent)


cdef double descend_sparse(
    const index* indptr, const index* indices, const double* values, Matrix b, Matrix weights,
    const Pair* x, Py_ssize_t first, Py_ssize_t start, Py_ssize_t stop, Pair* descent,
) noexcept nogil:
    cdef Pair residual, weighted
    cdef Py_ssize_t i, j, entry
    cdef double squares = 0
    for i in range(start, stop):
        residual = Pair(at(b, i, 0), 0)
        if first:
            residual = plus(residual, Pair(-x[0].high, -x[0].low))
        for entry in range(indptr[i], indptr[i + 1]):
            residual = plus(residual, times(-values[entry], x[first + indices[entry]]))
        residual = tidy(residual)
        weighted = times(weight(weights, i), residual)
        squares += residual.high * weighted.high
        if first:
            descent[0] = tidy(plus(descent[0], weighted))
        for entry in range(indptr[i], indptr[i + 1]):
            j = first + indices[entry]
            descent[j] = tidy(plus(descent[j], times(values[entry], weighted)))
    return squares


def sparse_descent(
    const index[::1] indptr, const index[::1] indices, const double[::1] values, b, weights,
    const double[:, ::1] x, Py_ssize_t first, double[:] descent, int n_threads,
):
    """The same for a CSR matrix whose columns start at x[first]."""
    cdef Matrix target = view(b), row_weights = view(weights)
    cdef Py_ssize_t m = target.rows, width = x.shape[0], part
    cdef Py_ssize_t parts = parts_for(values.shape[0], max(<Py_ssize_t> PART_ENTRIES, 16 * width))
    cdef double squares[MAX_PARTS]
    cdef Pair* shares = <Pair*> calloc(parts * width, sizeof(Pair))
    if shares == NULL:
        raise MemoryError
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="dynamic"):
        squares[part] = descend_sparse(
            &indptr[0], &indices[0], &values[0], target, row_weights, <const Pair*> &x[0, 0], first,
            m * part // parts, m * (part + 1) // parts, shares + part * width,
        )
    return gathered(shares, squares, parts, descent)
