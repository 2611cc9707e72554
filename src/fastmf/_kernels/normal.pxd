from fastmf._kernels.design cimport Design

cdef enum:
    STRIP = 48  # Rows taken at a time.


cdef void add_gram(
    const Design* design, const double* shift, Py_ssize_t start, Py_ssize_t stop, double* G, double* strip
) noexcept nogil
cdef void factorize(double* G, Py_ssize_t n, Py_ssize_t span) noexcept nogil
