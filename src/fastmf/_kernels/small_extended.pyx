"""A whole small least-squares problem in one call: the normal equations by Cholesky, in double-double.

Forming AᵀA squares the condition number, and working with 32 digits pays for that.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from fastmf._kernels.condition cimport estimate_norm
from fastmf._kernels.design cimport (
    Design, Matrix, at, design_of, in_range, round_up, vectorized, view, weight
)
from fastmf._kernels.double_double cimport (
    LANES, Pair, Sums, add_dot, add_lanes, less_product, over, plus, square_root, subtract_multiple, tidy,
    times
)

cdef double MAX_CONDITION = 1e11  # Of the scaled columns. Its square times 1e-32 leaves ten digits.
cdef double MAX_SINGULAR_CONDITION = 1e4  # Above it, rounding in the data can move the shortest solution.
cdef double DEPENDENT = 1e-29  # A column with only this share of its squares left depends on earlier ones.

ctypedef struct Work:
    Py_ssize_t height
    Py_ssize_t rows  # The height, padded to a multiple of LANES.
    Py_ssize_t width  # The number of unknowns.
    Py_ssize_t rank
    double* weights
    double* high
    double* low
    double* columns  # [1, A, B], column by column.
    Py_ssize_t* kept  # The independent columns.
    Pair* R  # [R, R⁻ᵀAᵀWB], column by column. R has a row for each independent column.
    Pair* S  # If R is wide, SᵀS = RRᵀ.
    Pair* x


cdef inline Pair less_dot(Pair total, const Pair* a, const Pair* b, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(length):
        total = less_product(total, a[i], b[i])
    return tidy(total)


cdef inline void back_substitute(const Pair* R, Py_ssize_t stride, Py_ssize_t n, Pair* x) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in reversed(range(n)):
        x[j] = over(x[j], R[j * stride + j])
        for i in range(j):
            x[i] = less_product(x[i], R[j * stride + i], x[j])


cdef inline Pair weighted_dot(Work* work, Py_ssize_t column) noexcept nogil:
    cdef Sums sums
    memset(&sums, 0, sizeof(Sums))
    add_dot(&sums, work.columns + column * work.rows, work.high, work.low, work.rows)
    return add_lanes(Pair(0, 0), &sums)


cdef vectorized eliminate(Work* work, Py_ssize_t j, double penalty, double* squared_length) noexcept nogil:
    """Compute column j of R from the columns before it, and its sum of squares."""
    cdef Pair* column = work.R + j * work.width
    cdef Pair* earlier
    cdef Pair entry
    cdef Py_ssize_t i
    for i in range(work.rows):
        entry = times(work.weights[i], Pair(work.columns[j * work.rows + i], 0))
        work.high[i], work.low[i] = entry.high, entry.low
    for i in range(work.rank):
        column[i] = weighted_dot(work, work.kept[i])
    for i in range(work.rank):
        earlier = work.R + work.kept[i] * work.width
        column[i] = over(less_dot(column[i], earlier, column, i), earlier[i])
    cdef Pair squares = plus(weighted_dot(work, j), Pair(penalty, 0))
    entry = less_dot(squares, column, column, work.rank)
    if j < work.width and entry.high > DEPENDENT * squares.high and (penalty or work.rank < work.height):
        column[work.rank], work.kept[work.rank] = square_root(entry), j
        work.rank += 1
    squared_length[0] = squares.high


cdef void factor_rows(Work* work) noexcept nogil:
    cdef Py_ssize_t n = work.width, i, j, k
    cdef Pair entry
    for j in range(work.rank):
        for i in range(j + 1):
            entry = Pair(0, 0)
            for k in range(work.kept[j], n):
                entry = less_product(entry, work.R[k * n + i], work.R[k * n + j])
            entry = less_dot(Pair(-entry.high, -entry.low), work.S + i * n, work.S + j * n, i)
            work.S[j * n + i] = square_root(entry) if i == j else over(entry, work.S[i * n + i])


cdef vectorized substitute(Work* work, Py_ssize_t target, double* residual_norm) noexcept nogil:
    """Solve Rx = z, for z this column of `work.R`."""
    cdef Py_ssize_t n = work.width, i, j
    cdef Pair* z = work.R + target * n
    cdef Pair negative
    cdef double squares = 0, residual
    if work.rank == n:
        memcpy(work.x, z, n * sizeof(Pair))
        back_substitute(work.R, n, n, work.x)
    else:  # The shortest solution is Rᵀ(RRᵀ)⁻¹z.
        for i in range(work.rank):
            z[i] = over(less_dot(z[i], work.S + i * n, z, i), work.S[i * n + i])
        back_substitute(work.S, n, work.rank, z)
        for j in range(n):
            negative = less_dot(Pair(0, 0), work.R + j * n, z, work.rank)
            work.x[j] = Pair(-negative.high, -negative.low)
    memcpy(work.high, work.columns + target * work.rows, work.rows * sizeof(double))
    memset(work.low, 0, work.rows * sizeof(double))
    for j in range(n):
        subtract_multiple(work.high, work.low, work.columns + j * work.rows, work.x[j], work.rows)
    for i in range(work.rows):
        residual = work.high[i] + work.low[i]
        squares += work.weights[i] * residual * residual
    residual_norm[0] = sqrt(squares)


cdef double checked_condition(Work* work, double* scale, double* triangle) noexcept nogil:
    """Round the factor into `triangle`, and return its condition number, or 0 if that is too large."""
    cdef Py_ssize_t rank = work.rank, i, j
    cdef double* vector = <double*> work.x
    cdef double* ones = vector + work.width
    cdef bint singular = rank < work.width
    if singular:
        factor_rows(work)
    for j in range(rank):
        ones[j] = 1
        for i in range(rank):
            triangle[j * rank + i] = (work.S if singular else work.R)[j * work.width + i].high
    cdef double inverse_norm = estimate_norm(triangle, ones, rank, True, vector)
    cdef double condition = inverse_norm * estimate_norm(triangle, ones, rank, False, vector)
    if singular:
        return 0 if condition > MAX_SINGULAR_CONDITION else condition if rank == work.height else INFINITY
    if condition > MAX_CONDITION and estimate_norm(triangle, scale, rank, True, vector) > MAX_CONDITION:
        return 0
    return condition


def solve_extended(A, B, weights, double ridge, solution, residual_norms, triangle):
    """Fill the outputs, and return the rank and the condition number.

    They are contiguous: `solution` by rows, and `triangle`, which at full rank gets R, by columns.
    A `solution` with one row more than A has columns asks for an intercept, which comes first.
    Rank 0 declines the problem: a number is extreme or not finite, or the result would be inaccurate.
    """
    cdef Design design = design_of(A, B, weights, 0)
    cdef Matrix X = view(solution)
    cdef double* norms = <double*> view(residual_norms).data
    cdef double* R = <double*> view(triangle).data
    cdef Py_ssize_t m = design.A.rows, width = X.rows, first = width - design.width, k = X.columns
    cdef Py_ssize_t rows = round_up(m, LANES), i, j
    cdef bint usable = True
    cdef double squares = 0, condition = 0
    cdef Work work = Work(m, rows, width, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    cdef double* scale = <double*> calloc((width + k + 3) * (rows + 4 * width), sizeof(double))
    if scale == NULL:
        raise MemoryError
    work.weights = scale + width
    work.high, work.low, work.columns = work.weights + rows, work.weights + 2 * rows, work.weights + 3 * rows
    work.x = <Pair*> (work.columns + (width + k) * rows)
    work.S, work.R = work.x + width, work.x + width * (width + 1)
    work.kept = <Py_ssize_t*> (work.R + width * (width + k))
    with nogil:
        for i in range(m):
            work.weights[i], work.columns[i] = weight(design.weights, i), 1
            for j in range(first, width):
                work.columns[j * rows + i] = at(design.A, i, j - first)
            for j in range(k):
                work.columns[(width + j) * rows + i] = at(design.B, i, j)
        for j in range(width + k):
            eliminate(&work, j, ridge if first <= j < width else 0, &squares)
            usable &= in_range(squares)
            if j < width:
                scale[j] = 1 / sqrt(squares)
        if usable and (work.rank == width or not (first or ridge)):
            condition = checked_condition(&work, scale, R)
        for j in range(k if condition else 0):
            substitute(&work, width + j, norms + j)
            for i in range(width):
                (<double*> X.data)[i * k + j] = work.x[i].high
        free(scale)
    return work.rank if condition else 0, condition
