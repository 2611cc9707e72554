from fastmf._kernels.design cimport Design
from fastmf._kernels.double_double cimport Pair


cdef Py_ssize_t descent_scratch(Py_ssize_t width) noexcept nogil
cdef double descend(
    const Design* design, Py_ssize_t target, const Pair* x, Py_ssize_t start, Py_ssize_t stop,
    Pair* descent, double* residuals, double* scratch,
) noexcept nogil
