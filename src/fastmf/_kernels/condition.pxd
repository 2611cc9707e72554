cdef double estimate_norm(
    const double* R, const double* scale, Py_ssize_t n, bint inverse, double* vector
) noexcept nogil
