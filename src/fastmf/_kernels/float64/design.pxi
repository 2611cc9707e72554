# A least-squares problem as its kernels read it: in the caller's own memory, in any layout.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isnan, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset


cdef extern from "tile.h" nogil:
    enum: TILE_HEIGHT, TILE_WIDTH
    void prefetch(const void* address)
    void add_tile_product(
        double* out, double sign, const double* a, const double* b, Py_ssize_t depth, Py_ssize_t span
    )

ctypedef fused index:  # Of a CSR matrix.
    int32_t
    int64_t

ctypedef struct Matrix:
    void* data
    Py_ssize_t rows, columns, row_step, column_step
    bint single

ctypedef struct Design:  # The rows (1, aᵢ) if `first` is 1, and aᵢ if it is 0.
    Matrix A, B, weights
    Py_ssize_t first, width


cdef inline Matrix view(object array) except *:
    """Of an aligned float array that the caller keeps alive. A vector is a column, and None has no data."""
    cdef Py_buffer buffer
    cdef Matrix M = Matrix(NULL, 0, 1, 0, 0, False)
    if array is not None:
        PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
        M.data, M.single = buffer.buf, buffer.itemsize == 4
        M.rows, M.row_step = buffer.shape[0], buffer.strides[0] // buffer.itemsize
        if buffer.ndim == 2:
            M.columns, M.column_step = buffer.shape[1], buffer.strides[1] // buffer.itemsize
        PyBuffer_Release(&buffer)
    return M


cdef inline Design design_of(object A, object B, object weights, Py_ssize_t first) except *:
    cdef Matrix matrix = view(A)
    return Design(matrix, view(B), view(weights), first, first + matrix.columns)


cdef inline double at(Matrix M, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    if M.single:
        return (<const float*> M.data)[i * M.row_step + j * M.column_step]
    return (<const double*> M.data)[i * M.row_step + j * M.column_step]


cdef inline double weight(Matrix weights, Py_ssize_t i) noexcept nogil:
    return (<const double*> weights.data)[i * weights.row_step] if weights.data else 1


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double lanes[4]
    cdef double total
    cdef Py_ssize_t group, i
    for i in range(4):
        lanes[i] = 0
    for group in range(n // 4):
        for i in range(4):
            lanes[i] += a[4 * group + i] * b[4 * group + i]
    total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    for i in range(n // 4 * 4, n):
        total += a[i] * b[i]
    return total


cdef inline void prefetch_share(Matrix M, Py_ssize_t start, Py_ssize_t rows, Py_ssize_t j) noexcept nogil:
    """Ask for the j-th of `M.columns` shares of the memory that these rows lie in, if M is contiguous."""
    cdef Py_ssize_t size = 4 if M.single else 8, offset
    cdef Py_ssize_t first = start * M.row_step + j * (M.column_step if M.row_step == 1 else rows)
    for offset from 0 <= offset < rows * size by 64:
        prefetch(<const char*> M.data + first * size + offset)


cdef inline bint in_range(double squares) noexcept nogil:
    """Within these sums of squares no product overflows, and no low part that matters underflows."""
    return 1e-140 < squares < 1e140


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t step) noexcept nogil:
    return (n + step - 1) // step * step


cdef inline double* on_line(double* memory) noexcept nogil:
    """The start of the next cache line, at most 7 entries on."""
    return memory + (-<size_t> memory) % 64 // sizeof(double)
