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
        for i in range(rows, round_up(rows, CHAINS)):
            tile[j * STRIDE + i] = 0


cdef void add_tile(
    Design design, Py_ssize_t target, const Pair* x, Py_ssize_t start, Py_ssize_t rows,
    double* tile, Sums* sums, double* residuals, double* squares,
) noexcept nogil:
    cdef Py_ssize_t padded = round_up(rows, CHAINS), i, j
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
    return width * (2 * CHAINS + STRIDE) + CHAINS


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
    cdef Design design = design_of(A, b, weights, x.shape[0] - A.shape[1])
    cdef Py_ssize_t m = design.A.rows, room = descent_scratch(design.width), parts = shares.shape[0], part
    n_threads = min(n_threads, parts)
    cdef double* scratch = <double*> calloc(n_threads * room, sizeof(double))
    if scratch == NULL:
        raise MemoryError
    for part in prange(parts, nogil=True, num_threads=n_threads, schedule="dynamic"):
        shares[part, design.width, 0] = descend(
            &design, 0, <const Pair*> &x[0, 0], m * part // parts, m * (part + 1) // parts,
            <Pair*> &shares[part, 0, 0], NULL, scratch + threadid() * room,
        )
    free(scratch)
    add_shares(shares)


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
    const double[:, ::1] x, Py_ssize_t first, double[:, :, ::1] shares, int n_threads,
):
    """The same for a CSR matrix whose columns start at x[first]."""
    cdef Matrix target = view(b), row_weights = view(weights)
    cdef Py_ssize_t m = target.rows, parts = shares.shape[0], part
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="dynamic"):
        shares[part, x.shape[0], 0] = descend_sparse(
            &indptr[0], &indices[0], &values[0], target, row_weights, <const Pair*> &x[0, 0], first,
            m * part // parts, m * (part + 1) // parts, <Pair*> &shares[part, 0, 0],
        )
    add_shares(shares)
