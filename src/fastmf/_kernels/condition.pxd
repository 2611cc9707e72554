cdef void solve_transposed(const double* R, Py_ssize_t n, double* v) noexcept nogil
cdef void solve(const double* R, Py_ssize_t n, double* v) noexcept nogil
cdef double estimate_norm(
    const double* R, const double* scale, Py_ssize_t n, bint inverse, double* vector
) noexcept nogil
