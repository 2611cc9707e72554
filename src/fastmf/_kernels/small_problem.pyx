"""A whole small least-squares problem in one call: the normal equations by Cholesky, in double-double.

Forming AᵀA squares the condition number, and working with 32 digits pays for that.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from fastmf._kernels.condition cimport estimate_norm
from fastmf._kernels.double_double cimport (
    LANES, Pair, Sums, add_dot, add_lanes, less_product, over, plus, square_root, subtract_multiple, times
)

# Within these sums of squares no product overflows, and no low part that matters underflows.
cdef double SMALLEST = 1e-140, LARGEST = 1e140

ctypedef struct Work:
    Py_ssize_t rows  # Padded to a multiple of LANES.
    Py_ssize_t width  # The number of unknowns.
    double* columns  # [1, A, B], column by column.
    double* weights
    double* high
    double* low
    Pair* R  # [R, R⁻ᵀAᵀWB], column by column.


cdef inline Pair weighted_dot(Work* work, Py_ssize_t column) noexcept nogil:
    cdef Sums sums
    memset(&sums, 0, sizeof(Sums))
    add_dot(&sums, work.columns + column * work.rows, work.high, work.low, work.rows)
    return add_lanes(Pair(0, 0), &sums)


cdef bint eliminate(Work* work, Py_ssize_t j, double penalty, double* length) noexcept nogil:
    """Compute column j of R from the columns before it. False if its numbers are out of range."""
    cdef Pair* column = work.R + j * work.width
    cdef Pair entry
    cdef Py_ssize_t i, k
    for i in range(work.rows):
        entry = times(work.weights[i], Pair(work.columns[j * work.rows + i], 0))
        work.high[i], work.low[i] = entry.high, entry.low
    cdef Pair squares = plus(weighted_dot(work, j), Pair(penalty, 0))
    length[0] = sqrt(squares.high)
    for i in range(min(j + 1, work.width)):
        entry = squares if i == j else weighted_dot(work, i)
        for k in range(i):
            entry = less_product(entry, work.R[i * work.width + k], column[k])
        column[i] = square_root(entry) if i == j else over(entry, work.R[i * work.width + i])
    return SMALLEST < squares.high < LARGEST


cdef double substitute(Work* work, Py_ssize_t target) noexcept nogil:
    """Turn this column of `work.R` into the solution, and return its residual norm."""
    cdef Pair* x = work.R + target * work.width
    cdef Py_ssize_t i, j
    cdef double squares = 0, residual
    memcpy(work.high, work.columns + target * work.rows, work.rows * sizeof(double))
    memset(work.low, 0, work.rows * sizeof(double))
    for j in reversed(range(work.width)):
        x[j] = over(x[j], work.R[j * work.width + j])
        for i in range(j):
            x[i] = less_product(x[i], work.R[j * work.width + i], x[j])
        subtract_multiple(work.high, work.low, work.columns + j * work.rows, x[j], work.rows)
    for i in range(work.rows):
        residual = work.high[i] + work.low[i]
        squares += work.weights[i] * residual * residual
    return sqrt(squares)


def solve_small(
    const double[:, :] A, const double[:, :] B, const double[:] weights, double ridge, double max_condition,
    double[:, ::1] solution, double[::1] residual_norms, double[::1, :] R,
):
    """Fill the three outputs and return the condition number, or infinity if the problem is declined.

    A `solution` with one row more than A has columns asks for an intercept, which comes first.
    It is declined if a number is extreme or not finite, or if the matrix, with its columns scaled to
    length 1, has a singular value under 1 / max_condition.
    """
    cdef Py_ssize_t m = A.shape[0], width = solution.shape[0], first = width - A.shape[1], k = B.shape[1]
    cdef Py_ssize_t rows = (m + LANES - 1) // LANES * LANES, i, j
    cdef bint weighted = weights is not None, usable = True
    cdef double length, condition = INFINITY
    cdef double* memory = <double*> calloc((width + k + 3) * (rows + 2 * width), sizeof(double))
    if memory == NULL:
        raise MemoryError
    cdef double* columns = memory + 3 * rows
    cdef double* ones = columns + (width + k) * rows
    cdef double* scale = ones + width
    cdef double* vector = scale + width
    cdef Pair* factor = <Pair*> (vector + width)
    cdef Work work = Work(rows, width, columns, memory, memory + rows, memory + 2 * rows, factor)
    with nogil:
        for i in range(m):
            work.weights[i] = weights[i] if weighted else 1
            columns[i] = 1
            for j in range(first, width):
                columns[j * rows + i] = A[i, j - first]
            for j in range(k):
                columns[(width + j) * rows + i] = B[i, j]
        for j in range(width):
            usable &= eliminate(&work, j, ridge if j >= first else 0, &length)
            ones[j], scale[j] = 1, 1 / length
            for i in range(width):
                R[i, j] = work.R[j * width + i].high
        if usable and estimate_norm(&R[0, 0], scale, width, True, vector) <= max_condition:
            for j in range(k):
                usable &= eliminate(&work, width + j, 0, &length)
                residual_norms[j] = substitute(&work, width + j)
                for i in range(width):
                    solution[i, j] = work.R[(width + j) * width + i].high
            condition = estimate_norm(&R[0, 0], ones, width, False, vector)
            condition *= estimate_norm(&R[0, 0], ones, width, True, vector)
        free(memory)
    return condition if usable else INFINITY
