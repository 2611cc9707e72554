"""Products with a vector that read the matrix once."""

from cython.parallel cimport prange

from fastmf._kernels.design cimport TILE_COLUMNS, Matrix, at, index, prefetch_share, vectorized, view

cdef enum:
    RUN = 256  # Rows whose sums stay in cache.
    AHEAD = 16  # rows


cdef inline double row_times(Matrix A, Py_ssize_t i, const double* x) noexcept nogil:
    cdef double lanes[TILE_COLUMNS]
    cdef double total = 0
    cdef Py_ssize_t whole = A.columns // TILE_COLUMNS * TILE_COLUMNS, j, lane
    for lane in range(TILE_COLUMNS):
        lanes[lane] = 0
    for j from 0 <= j < whole by TILE_COLUMNS:
        for lane in range(TILE_COLUMNS):
            lanes[lane] += at(A, i, j + lane) * x[j + lane]
    for j in range(whole, A.columns):
        total += at(A, i, j) * x[j]
    for lane in range(TILE_COLUMNS):
        total += lanes[lane]
    return total


cdef vectorized add_rows_times(
    Matrix A, const double* x, double* out, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i, j
    if A.column_step == 1 and A.columns >= TILE_COLUMNS:
        for i in range(start, stop):
            prefetch_share(A, i + AHEAD, A.columns, 0)
            out[i] += row_times(A, i, x)
    else:
        for j in range(A.columns):
            for i in range(start, stop):
                out[i] += at(A, i, j) * x[j]


def add_product(A, const double[::1] x, double[::1] out, int n_threads):
    """out += A x, in float64 whatever A's type."""
    cdef Matrix M = view(A)
    cdef Py_ssize_t start
    for start in prange(0, M.rows, RUN, nogil=True, num_threads=n_threads, schedule="static"):
        add_rows_times(M, &x[0], &out[0], start, min(start + RUN, M.rows))


cdef void sweep_rows(
    const index* indptr, const index* indices, const double* values, const double* u, double* residual,
    double* image, double step, const double* direction, double along_u, Py_ssize_t start, Py_ssize_t stop,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, entry
    cdef double r, q, value, rr = 0, qq = 0, ur = 0, uq = 0
    cdef double* pair
    for i in range(start, stop):
        r, q = residual[i] - step * image[i], -along_u * u[i]
        for entry in range(indptr[i], indptr[i + 1]):
            q += values[entry] * direction[indices[entry]]
        residual[i], image[i] = r, q
        rr, qq, ur, uq = rr + r * r, qq + q * q, ur + u[i] * r, uq + u[i] * q
        for entry in range(indptr[i], indptr[i + 1]):
            pair, value = sums + 2 * (2 + <Py_ssize_t> indices[entry]), values[entry]
            pair[0], pair[1] = pair[0] + value * r, pair[1] + value * q
    sums[0], sums[1], sums[2], sums[3] = rr, qq, ur, uq


def sparse_sweep(
    const index[::1] indptr, const index[::1] indices, const double[::1] values, const double[::1] u,
    double[::1] residual, double[::1] image, double step, const double[::1] direction, double along_u,
    double[:, :, ::1] shares, int n_threads,
):
    """residual −= step × image, and then image = A direction − along_u × u, for a CSR matrix A.

    Each of `shares` starts as zeros and is for an equal share of the rows. It gets a column for each of the
    two vectors v, holding v·v, u·v and Aᵀv.
    """
    cdef Py_ssize_t m = u.shape[0], parts = shares.shape[0], part
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="static"):
        sweep_rows(
            &indptr[0], &indices[0], &values[0], &u[0], &residual[0], &image[0], step, &direction[0], along_u,
            m * part // parts, m * (part + 1) // parts, &shares[part, 0, 0],
        )
