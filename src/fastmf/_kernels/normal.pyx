"""The normal equations of a narrow or sparse matrix, for which BLAS has no quick product.

G is the upper triangle of [D B]ᵀ W [D B], in rows of `span` entries, a multiple of TILE_COLUMNS.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt

from fastmf._kernels.design cimport (
    TILE_COLUMNS, TILE_ROWS, Design, Matrix, add_tile_product, at, design_of, index, on_line, prefetch_share,
    round_up, vectorized, weight
)

STRIP_ROWS, SPAN_STEP = STRIP + 1, TILE_COLUMNS


cdef inline void add_products(
    double* G, Py_ssize_t top, const double* rows, Py_ssize_t depth, Py_ssize_t span, double sign
) noexcept nogil:
    """G[top:top + TILE_ROWS] += sign × those rows of rowsᵀ rows, from the diagonal on."""
    cdef Py_ssize_t left
    for left from top // TILE_COLUMNS * TILE_COLUMNS <= left < span by TILE_COLUMNS:
        add_tile_product(G + top * span + left, sign, rows + top, rows + left, depth, span)


cdef inline void load_rows(
    double* strip, Py_ssize_t span, Matrix M, Py_ssize_t start, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t i, j
    if M.column_step == 1 and M.columns >= TILE_COLUMNS:
        for i in range(rows):
            for j in range(M.columns):
                strip[i * span + j] = at(M, start + i, j)
    else:
        for j in range(M.columns if M.data else 0):
            for i in range(rows):
                strip[i * span + j] = at(M, start + i, j)


cdef vectorized add_strip(
    Design design, const double* shift, Py_ssize_t start, Py_ssize_t rows, double* G, double* strip
) noexcept nogil:
    cdef Py_ssize_t span = round_up(design.width + design.B.columns, TILE_COLUMNS), i, j
    cdef double root
    load_rows(strip + design.first, span, design.A, start, rows)
    load_rows(strip + design.width, span, design.B, start, rows)
    for i in range(rows if design.first else 0):
        strip[i * span] = 1
        for j in range(span):
            strip[i * span + j] -= shift[j]
    for i in range(rows if design.weights.data else 0):
        root = sqrt(weight(design.weights, start + i))
        for j in range(span):
            strip[i * span + j] *= root
    for i from 0 <= i < design.width by TILE_ROWS:
        for j in range(i, i + TILE_ROWS):
            prefetch_share(design.A, start + STRIP, STRIP, j)
        add_products(G, i, strip, rows, span, 1)


cdef void add_gram(
    const Design* design, const double* shift, Py_ssize_t start, Py_ssize_t stop, double* G, double* strip
) noexcept nogil:
    """Add these rows' share. With an intercept, `shift` is taken from each.

    `strip` holds STRIP + 1 rows of zeros.
    """
    cdef Py_ssize_t i
    for i from start <= i < stop by STRIP:
        add_strip(design[0], shift, i, min(<Py_ssize_t> STRIP, stop - i), G, on_line(strip))


cdef vectorized eliminate(double* G, Py_ssize_t top, Py_ssize_t stop, Py_ssize_t span) noexcept nogil:
    cdef Py_ssize_t left = top // TILE_COLUMNS * TILE_COLUMNS, i, below, j
    cdef double multiple
    add_products(G, top, G, top, span, -1)
    for i in range(top, stop):
        multiple = 1 / sqrt(G[i * span + i])
        for j in range(left, span):
            G[i * span + j] *= multiple
        for below in range(i + 1, stop):
            multiple = G[i * span + below]
            for j in range(left, span):
                G[below * span + j] -= multiple * G[i * span + j]


cdef void factorize(double* G, Py_ssize_t n, Py_ssize_t span) noexcept nogil:
    """Cholesky: the first n rows become [R, R⁻ᵀDᵀWB], or hold NaN if G is not positive definite."""
    cdef Py_ssize_t top
    for top from 0 <= top < n by TILE_ROWS:
        eliminate(G, top, min(top + TILE_ROWS, n), span)


def dense_gram(
    A, B, weights, Py_ssize_t first, const double[::1] shift, double[:, :, ::1] shares, double[:, ::1] strips
):
    """Add to each of `shares` the G of an equal share of the rows, on as many threads as there are strips."""
    cdef Design design = design_of(A, B, weights, first)
    cdef Py_ssize_t m = design.A.rows, parts = shares.shape[0], part
    for part in prange(parts, nogil=True, num_threads=strips.shape[0], schedule="dynamic"):
        add_gram(
            &design, &shift[0], m * part // parts, m * (part + 1) // parts,
            &shares[part, 0, 0], &strips[threadid(), 0],
        )


def sparse_gram(
    const index[::1] indptr, const index[::1] indices, const double[::1] values, double[:, :, ::1] shares,
    int n_threads,
):
    """Add up the lower triangle of AᵀA in the same way, for a CSR matrix with sorted rows."""
    cdef Py_ssize_t m = indptr.shape[0] - 1, parts = shares.shape[0], part, i, entry, earlier
    cdef double* row
    cdef double value
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="dynamic"):
        for i in range(m * part // parts, m * (part + 1) // parts):
            for entry in range(indptr[i], indptr[i + 1]):
                row, value = &shares[part, indices[entry], 0], values[entry]
                for earlier in range(indptr[i], entry + 1):
                    row[indices[earlier]] += value * values[earlier]
