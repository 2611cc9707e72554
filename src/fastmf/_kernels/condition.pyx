"""The extreme singular values of a triangular matrix, by a few steps of power iteration.

LAPACK's estimate is of the 1-norm, which for a large matrix can be a thousand times the 2-norm.
"""

from libc.math cimport INFINITY, fabs, sqrt

from fastmf._kernels.design cimport dot

cdef enum:
    STEPS = 3


cdef double normalize(double* v, Py_ssize_t n) noexcept nogil:
    """Scale v to length 1, and return the length it had, without overflow in the squares."""
    cdef double largest = 0, squares = 0, shrink, length
    cdef Py_ssize_t i
    for i in range(n):
        largest = max(largest, fabs(v[i]))
    shrink = 1 / largest
    for i in range(n):
        squares += (v[i] * shrink) * (v[i] * shrink)
    length = largest * sqrt(squares)
    shrink = 1 / length
    for i in range(n):
        v[i] *= shrink
    return length


cdef inline void add_multiple(double* v, const double* a, double multiple, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        v[i] += multiple * a[i]


# R is upper triangular, in Fortran order. Each step waits for the last, but its reciprocal need not.
cdef void solve_transposed(const double* R, Py_ssize_t n, double* v) noexcept nogil:
    """v ← R⁻ᵀv"""
    cdef Py_ssize_t j
    for j in range(n):
        v[j] = (v[j] - dot(R + j * n, v, j)) * (1 / R[j * n + j])


cdef void solve(const double* R, Py_ssize_t n, double* v) noexcept nogil:
    """v ← R⁻¹v"""
    cdef Py_ssize_t j
    for j in reversed(range(n)):
        v[j] *= 1 / R[j * n + j]
        add_multiple(v, R + j * n, -v[j], j)


cdef double estimate_norm(
    const double* R, const double* scale, Py_ssize_t n, bint inverse, double* v
) noexcept nogil:
    """‖M‖₂ or ‖M⁻¹‖₂ from below, for M = R diag(scale)."""
    cdef Py_ssize_t j
    cdef unsigned int state = 1
    cdef double norm = 0
    for j in range(n):
        state = state * 1664525U + 1013904223U
        v[j] = state / 4294967296.0 - 0.5
    for _ in range(STEPS):
        if inverse:  # v ← M⁻¹M⁻ᵀv
            for j in range(n):
                v[j] /= scale[j]
            solve_transposed(R, n, v)
            normalize(v, n)
            solve(R, n, v)
            for j in range(n):
                v[j] /= scale[j]
        else:  # v ← MᵀMv
            for j in range(n):
                v[j] *= scale[j]
                add_multiple(v, R + j * n, v[j], j)
                v[j] *= R[j * n + j]
            normalize(v, n)
            for j in reversed(range(n)):
                v[j] = dot(R + j * n, v, j + 1) * scale[j]
        norm = normalize(v, n)
    return norm if norm > 0 else INFINITY  # NaN comes from a zero on the diagonal, or from overflow.


def triangle_norm(const double[::1, :] R, const double[::1] scale, bint inverse, double[::1] scratch):
    """Estimate the 2-norm of R diag(scale), or of its inverse. Only the upper triangle is read."""
    cdef double norm
    with nogil:
        norm = estimate_norm(&R[0, 0], &scale[0], R.shape[0], inverse, &scratch[0])
    return norm
