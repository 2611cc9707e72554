# The upper triangle of [D B]ᵀ W [D B] for a narrow D. Unlike BLAS, it loads the next rows meanwhile.

cdef extern from "tile.h" nogil:
    enum: TILE_HEIGHT, TILE_WIDTH
    void add_tiles(double* G, const double* X, Py_ssize_t top, Py_ssize_t depth, Py_ssize_t span)

cdef enum:
    STRIP = 48  # Rows taken at a time.

STRIP_ROWS, SPAN_STEP = STRIP + 1, TILE_WIDTH


cdef inline void load_rows(
    double* strip, Py_ssize_t span, Matrix M, Py_ssize_t start, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t i, j
    if M.column_step == 1 and M.columns >= TILE_WIDTH:
        for i in range(rows):
            for j in range(M.columns):
                strip[i * span + j] = at(M, start + i, j)
    else:
        for j in range(M.columns):
            for i in range(rows):
                strip[i * span + j] = at(M, start + i, j)


cdef void add_strip(
    Matrix A, Matrix B, Matrix roots, Py_ssize_t first, const double* shift, Py_ssize_t start,
    Py_ssize_t rows, double* G, double* strip,
) noexcept nogil:
    cdef Py_ssize_t width = first + A.columns, i, j
    cdef Py_ssize_t span = (width + B.columns + TILE_WIDTH - 1) // TILE_WIDTH * TILE_WIDTH
    cdef double root
    load_rows(strip + first, span, A, start, rows)
    load_rows(strip + width, span, B, start, rows)
    for i in range(rows if first else 0):
        strip[i * span] = 1
        for j in range(span):
            strip[i * span + j] -= shift[j]
    for i in range(rows if roots.data else 0):
        root = at(roots, start + i, 0)
        for j in range(span):
            strip[i * span + j] *= root
    for i from 0 <= i < width by TILE_HEIGHT:
        for j in range(i, i + TILE_HEIGHT):
            prefetch_share(A, start + STRIP, STRIP, j)
        add_tiles(G, strip, i, rows, span)


def dense_gram(A, B, roots, int first, double[::1] shift, double[:, :, ::1] shares, double[:, ::1] strips):
    """Add to each of `shares` the sums of an equal share of the rows of D = [1 A] − shift, or of A.

    Rows are padded to a multiple of SPAN_STEP. Each thread has one of `strips`: STRIP_ROWS rows of zeros.
    """
    cdef Matrix M = view(A), targets = view(B), row_roots = view(roots)
    cdef Py_ssize_t parts = shares.shape[0], part, start, stop
    for part in prange(parts, nogil=True, num_threads=strips.shape[0], schedule="dynamic"):
        stop = M.rows * (part + 1) // parts
        for start from M.rows * part // parts <= start < stop by STRIP:
            add_strip(
                M, targets, row_roots, first, &shift[0], start, min(start + STRIP, stop) - start,
                &shares[part, 0, 0], on_line(&strips[threadid(), 0]),
            )
