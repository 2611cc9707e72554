# One pass over the design D that gives the residual r = b − Dx and DᵀWr, both in double-double.

cdef enum:
    TILE = 8 * CHAINS  # Rows taken at a time.
    STRIDE = TILE + CHAINS  # Of the tile's columns; a power of two would crowd a few cache sets.


cdef inline void load_columns(double* tile, Matrix A, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, j, done = 0
    if A.row_step != 1:  # A few rows side by side, each read in the order in which it lies.
        for _ in range(rows // CHAINS):
            for j in range(A.columns):
                for i in range(CHAINS):
                    tile[j * STRIDE + done + i] = at(A, start + done + i, j)
            done += CHAINS
    for j in range(A.columns):
        for i in range(done, rows):
            tile[j * STRIDE + i] = at(A, start + i, j)


cdef void descend(
    Matrix A, Matrix b, Matrix weights, const Pair* x, Py_ssize_t n, Py_ssize_t begin, Py_ssize_t end,
    Pair* share, double* scratch,
) noexcept nogil:
    """Write these rows' share of DᵀWr, and after it that of rᵀWr. Rows past the end get a weight of zero."""
    cdef Sums* sums = <Sums*> on_line(scratch)
    cdef double* tile = <double*> (sums + n + 1)
    cdef double high[TILE]
    cdef double low[TILE]
    cdef double row_weights[TILE]
    cdef double residuals[TILE]
    cdef Pair residual
    cdef Py_ssize_t first = n - A.columns, start, rows, i, j
    memset(sums, 0, (n + 1) * sizeof(Sums) + n * STRIDE * sizeof(double))
    for i in range(first * TILE):
        tile[i] = 1
    for start from begin <= start < end by TILE:
        rows = min(start + TILE, end) - start
        load_columns(tile + first * STRIDE, A, start, rows)
        for i in range(TILE):
            high[i] = low[i] = row_weights[i] = 0
        for i in range(rows):
            high[i], row_weights[i] = entry_or(b, start + i, 0), entry_or(weights, start + i, 1)
        for j in range(n):
            subtract_multiple(high, low, tile + j * STRIDE, x[j], TILE)
        for i in range(TILE):
            residual = tidy(Pair(high[i], low[i]))
            residuals[i] = residual.high
            residual = times(row_weights[i], residual)
            high[i], low[i] = residual.high, residual.low
        for j in range(n):
            prefetch_share(A, start + TILE, TILE, j)
            add_dot(sums + j, tile + j * STRIDE, high, low, TILE)
        add_dot(sums + n, residuals, high, low, TILE)
    for j in range(n + 1):
        for i in range(CHAINS):
            share[j] = plus(share[j], Pair(sums[j].high[i], sums[j].low[i]))


cdef void add_shares(double[:, :, ::1] shares) noexcept:
    """Add the others to the first, in order, and leave the rounded totals in its high parts."""
    cdef Pair* total = <Pair*> &shares[0, 0, 0]
    cdef Py_ssize_t part, j
    for j in range(shares.shape[1]):
        for part in range(1, shares.shape[0]):
            total[j] = plus(total[j], Pair(shares[part, j, 0], shares[part, j, 1]))
        total[j] = tidy(total[j])


def dense_descent(A, b, weights, const double[:, ::1] x, double[:, :, ::1] shares, int n_threads):
    """Write DᵀWr and then rᵀWr to shares[0]. The last axis of `x` and of `shares` is (high, low).

    Each of `shares` starts as zeros and is for an equal share of the rows.
    If x has one row more than A has columns, the first belongs to a column of ones.
    """
    cdef Matrix M = view(A), target = view(b), row_weights = view(weights)
    cdef Py_ssize_t n = x.shape[0], parts = shares.shape[0], room = (n + 1) * (2 * CHAINS + STRIDE), part
    cdef double[::1] scratch = memoryview(bytearray(8 * room * min(n_threads, parts))).cast("d")
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="dynamic"):
        descend(
            M, target, row_weights, <const Pair*> &x[0, 0], n, M.rows * part // parts,
            M.rows * (part + 1) // parts, <Pair*> &shares[part, 0, 0], &scratch[threadid() * room],
        )
    add_shares(shares)
