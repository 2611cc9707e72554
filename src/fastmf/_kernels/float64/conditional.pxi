# The gaps of Gaussian rows, given their known cells.
#
# With covariance Σ = P⁻¹, a centred row x whose cells k are known has in its gaps g
#
#     the mean        −P[g, g]⁻¹ P[g, k] x[k]  =  Σ[g, k] Σ[k, k]⁻¹ x[k]
#     the covariance   P[g, g]⁻¹               =  Σ[g, g] − Σ[g, k] Σ[k, k]⁻¹ Σ[k, g]
#
# Each row takes the side that inverts the smaller matrix.


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double[4] lanes = [0, 0, 0, 0]
    cdef Py_ssize_t group, i
    for group in range(n // 4):
        for i in range(4):
            lanes[i] += a[4 * group + i] * b[4 * group + i]
    cdef double total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    for i in range(n // 4 * 4, n):
        total += a[i] * b[i]
    return total


cdef inline void invert(double* M, Py_ssize_t size, Py_ssize_t span) noexcept nogil:
    """[A b] ← [A⁻¹ A⁻¹b] by Gauss–Jordan elimination. A is positive definite, so needs no pivoting.

    The row under A holds the multiples.
    """
    cdef double lanes[CHAINS]
    cdef double multiple
    cdef Py_ssize_t pivot, i, left, j
    for pivot in range(size):
        multiple = 1 / M[pivot * span + pivot]
        M[pivot * span + pivot] = 1
        for j in range(span):
            M[pivot * span + j] *= multiple
        for i in range(size):
            M[size * span + i] = M[i * span + pivot] * (i != pivot)
        for i in range(size):
            M[i * span + pivot] *= i == pivot
        for left from 0 <= left < span by CHAINS:
            for j in range(CHAINS):
                lanes[j] = M[pivot * span + left + j]
            for i in range(size):
                multiple = M[size * span + i]
                for j in range(CHAINS):
                    M[i * span + left + j] -= multiple * lanes[j]


cdef void condition_row(
    const double* row, Py_ssize_t n, Py_ssize_t n_gaps, const double* mean, const double* matrices,
    double* estimates, double* inverses, double* scratch,
) noexcept nogil:
    cdef bint by_known = 2 * n_gaps > n
    cdef const double* matrix = matrices + by_known * n * n
    cdef int64_t* cells = <int64_t*> scratch  # The gaps or, `by_known`, the others.
    cdef double* x = scratch + n
    cdef double* M = on_line(x + n)
    cdef Py_ssize_t size = 0, span, i, j
    for j in range(n):
        x[j] = 0 if isnan(row[j]) else row[j] - mean[j]
    for j in range(n):
        cells[size] = j
        size += (isnan(row[j]) != 0) != by_known
    span = (size // CHAINS + 1) * CHAINS
    for i in range(size):
        for j in range(span - CHAINS, span):
            M[i * span + j] = 0
        for j in range(size):
            M[i * span + j] = matrix[cells[i] * n + cells[j]]
        M[i * span + size] = x[cells[i]] if by_known else -dot(matrix + cells[i] * n, x, n)
    invert(M, size, span)
    for i in range(size):
        x[cells[i]] = M[i * span + size]
        for j in range(size):
            inverses[(by_known * n + cells[i]) * n + cells[j]] += M[i * span + j]
    if by_known:
        for j in range(n):
            if isnan(row[j]):
                estimates[0] = mean[j] + dot(matrix + j * n, x, n)
                estimates += 1
    else:
        for i in range(size):
            estimates[i] = mean[cells[i]] + x[cells[i]]


def condition_scratch_size(Py_ssize_t n):
    return (n + 3) * (n + 2 * CHAINS)


def condition_rows(
    const double[:, ::1] table, const int64_t[::1] offsets, const double[::1] mean,
    const double[:, :, ::1] matrices, double[::1] estimates, double[:, :, :, ::1] shares,
    double[:, ::1] scratch,
):
    """Write the means of row i's gaps (NaN) from estimates[offsets[i]] on, with a thread per scratch row.

    `matrices` is (P, Σ). Each of `shares` is such a pair, for an equal share of the rows: it gains their
    P[g, g]⁻¹ and, from rows that are more than half gaps, their Σ[k, k]⁻¹.
    """
    cdef Py_ssize_t m = table.shape[0], parts = shares.shape[0], part, i
    for part in prange(parts, nogil=True, num_threads=scratch.shape[0], schedule="dynamic"):
        for i in range(m * part // parts, m * (part + 1) // parts):
            if offsets[i + 1] > offsets[i]:
                condition_row(
                    &table[i, 0], table.shape[1], offsets[i + 1] - offsets[i], &mean[0], &matrices[0, 0, 0],
                    &estimates[offsets[i]], &shares[part, 0, 0, 0], &scratch[threadid(), 0],
                )
