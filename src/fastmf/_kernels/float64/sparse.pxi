# Passes over a CSR matrix. Each of `shares` starts as zeros, and gets the sums of an equal share of the rows.

ctypedef struct Csr:
    const int64_t* indptr
    const int32_t* indices
    const double* values
    Py_ssize_t rows


cdef Csr csr_of(const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] values) noexcept:
    return Csr(&indptr[0], &indices[0], &values[0], indptr.shape[0] - 1)


def sparse_gram(csr, double[:, :, ::1] shares, int n_threads):
    """The lower triangle of AᵀA. The rows must be sorted."""
    cdef Csr A = csr_of(csr[0], csr[1], csr[2])
    cdef Py_ssize_t parts = shares.shape[0], part, i, entry, earlier
    cdef double* row
    cdef double value
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="dynamic"):
        for i in range(A.rows * part // parts, A.rows * (part + 1) // parts):
            for entry in range(A.indptr[i], A.indptr[i + 1]):
                row, value = &shares[part, A.indices[entry], 0], A.values[entry]
                for earlier in range(A.indptr[i], entry + 1):
                    row[A.indices[earlier]] += value * A.values[earlier]


def sparse_descent(csr, b, weights, const double[:, ::1] x, double[:, :, ::1] shares, int n_threads):
    """As `dense_descent`, for a matrix that holds any column of ones itself."""
    cdef Csr A = csr_of(csr[0], csr[1], csr[2])
    cdef Matrix target = view(b), row_weights = view(weights)
    cdef Py_ssize_t n = x.shape[0], parts = shares.shape[0], part, i, entry, j
    cdef Pair residual, weighted
    cdef Pair* share
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="dynamic"):
        share = <Pair*> &shares[part, 0, 0]
        for i in range(A.rows * part // parts, A.rows * (part + 1) // parts):
            residual = Pair(entry_or(target, i, 0), 0)
            for entry in range(A.indptr[i], A.indptr[i + 1]):
                j = A.indices[entry]
                residual = plus(residual, times(-A.values[entry], Pair(x[j, 0], x[j, 1])))
            residual = tidy(residual)
            weighted = times(entry_or(row_weights, i, 1), residual)
            share[n] = plus(share[n], times(residual.high, weighted))
            for entry in range(A.indptr[i], A.indptr[i + 1]):
                j = A.indices[entry]
                share[j] = tidy(plus(share[j], times(A.values[entry], weighted)))
    add_shares(shares)


def sparse_sweep(
    csr, const double[::1] u, double[:, ::1] pair, double step, const double[::1] x, double along_u,
    double[:, :, ::1] shares, int n_threads,
):
    """For the two rows r and q of `pair`: r −= step × q, and then q = Ax − along_u × u.

    A share has a column for each of the two vectors v, holding v·v, u·v and Aᵀv.
    """
    cdef Csr A = csr_of(csr[0], csr[1], csr[2])
    cdef Py_ssize_t parts = shares.shape[0], part, i, entry
    cdef double r, q, value, rr, qq, ur, uq
    cdef double* sums
    for part in prange(parts, nogil=True, num_threads=min(n_threads, parts), schedule="static"):
        rr = qq = ur = uq = 0
        for i in range(A.rows * part // parts, A.rows * (part + 1) // parts):
            r, q = pair[0, i] - step * pair[1, i], -along_u * u[i]
            for entry in range(A.indptr[i], A.indptr[i + 1]):
                q = q + A.values[entry] * x[A.indices[entry]]
            pair[0, i], pair[1, i] = r, q
            rr, qq, ur, uq = rr + r * r, qq + q * q, ur + u[i] * r, uq + u[i] * q
            for entry in range(A.indptr[i], A.indptr[i + 1]):
                sums, value = &shares[part, 2, 0] + 2 * <Py_ssize_t> A.indices[entry], A.values[entry]
                sums[0], sums[1] = sums[0] + value * r, sums[1] + value * q
        shares[part, 0, 0], shares[part, 0, 1], shares[part, 1, 0], shares[part, 1, 1] = rr, qq, ur, uq
