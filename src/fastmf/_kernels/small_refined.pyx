"""A whole small, well-conditioned least-squares problem in one call: Cholesky in float64, then refinement.

A wide matrix is turned: x = Aᵀy with AAᵀy = b lies in its row space, and so is the shortest solution.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdlib cimport calloc, free

from fastmf._kernels.condition cimport estimate_norm, solve, solve_transposed
from fastmf._kernels.design cimport (
    TILE_COLUMNS, Design, Matrix, at, design_of, in_range, on_line, round_up, view, weight
)
from fastmf._kernels.double_double cimport Pair, plus, tidy
from fastmf._kernels.extended cimport descend, descent_scratch
from fastmf._kernels.normal cimport STRIP, add_gram, factorize

cdef enum:
    MAX_STEPS = 5

ctypedef struct Work:
    Design design  # Of the turned matrix, and without B, if A is wide.
    Matrix B
    bint wide
    Py_ssize_t n, span
    double ridge, smallest, contraction
    double* G
    double* R
    double* scale
    double* step
    double* residuals
    double* scratch
    Pair* x
    Pair* descent


cdef double factor(Work* work, double least) noexcept nogil:
    """Compute R and return its condition number, or 0 if its scaled columns have a σ under `least`."""
    cdef Py_ssize_t n = work.n, span = work.span, i, j
    cdef double* ones = <double*> work.x
    cdef double longest = 0, length
    add_gram(&work.design, NULL, 0, work.design.A.rows, work.G, work.scratch)
    for j in range(n):
        work.G[j * span + j] += work.ridge
        if not in_range(work.G[j * span + j]):
            return 0
        length = sqrt(work.G[j * span + j])
        ones[j], work.scale[j], longest = 1, 1 / length, max(longest, length)
    factorize(work.G, n, span)
    for j in range(n):
        for i in range(j + 1):
            work.R[j * n + i] = work.G[i * span + j]
        if not work.R[j * n + j] * work.scale[j] > least:
            return 0
    cdef double inverse_norm = estimate_norm(work.R, ones, n, True, work.step)
    work.smallest = 1 / (inverse_norm * longest)  # A lower bound, which spares most a second estimate.
    if work.smallest < 0.001:
        work.smallest = 1 / estimate_norm(work.R, work.scale, n, True, work.step)
    return inverse_norm * estimate_norm(work.R, ones, n, False, work.step) if work.smallest > least else 0


cdef double compute_descent(Work* work, Py_ssize_t target) noexcept nogil:
    """Put what the normal equations miss in `step`, and return the sum of squared residuals."""
    cdef Py_ssize_t j
    cdef double squares, missed = 0
    for j in range(work.n):
        work.descent[j] = Pair(at(work.B, j, target) if work.wide else -work.ridge * work.x[j].high, 0)
    squares = descend(
        &work.design, target, work.x, 0, work.design.A.rows, work.descent, work.residuals, work.scratch
    )
    for j in range(work.n):
        work.step[j] = work.descent[j].high
        missed += work.step[j] * work.step[j]
    return missed if work.wide else squares


cdef double refine(Work* work, Py_ssize_t target) noexcept nogil:
    """Solve for `x` to its last digit, and return the sum of squared residuals; −1 if that fails."""
    cdef Py_ssize_t n = work.n, j
    cdef double squares = 0, progress, least, largest, size
    for j in range(work.B.rows):
        squares += weight(work.design.weights, j) * at(work.B, j, target) * at(work.B, j, target)
    if not in_range(squares):
        return -1
    for j in range(n):
        work.step[j] = at(work.B, j, target) if work.wide else work.G[j * work.span + n + target]
    if work.wide:
        solve_transposed(work.R, n, work.step)
    solve(work.R, n, work.step)
    for j in range(n):
        work.x[j] = Pair(work.step[j], 0)
    for _ in range(MAX_STEPS):
        squares, progress, least, largest = compute_descent(work, target), 0, INFINITY, 0
        solve_transposed(work.R, n, work.step)
        for j in range(n):
            progress += work.step[j] * work.step[j]
        solve(work.R, n, work.step)
        squares -= progress  # The step lowers the objective by this, and the penalty's share is known.
        for j in range(n):
            squares -= work.ridge * work.step[j] * (2 * work.x[j].high + work.step[j])
            work.x[j] = tidy(plus(work.x[j], Pair(work.step[j], 0)))
            size = fabs(work.x[j].high) / work.scale[j]
            least, largest = min(least, size), max(largest, size)
        if sqrt(progress) / work.smallest * work.contraction <= DBL_EPSILON * max(least, 1e-8 * largest):
            return compute_descent(work, target) if work.wide else max(squares, 0)
    return -1


def solve_refined(A, B, weights, double ridge, double least, solution, residual_norms):
    """Fill the contiguous outputs and return the condition number, or 0 to decline the problem.

    It is declined if a number is extreme or not finite, or if the scaled columns' least singular value is
    under `least`. A wide matrix takes no weights or ridge.
    """
    cdef Work work
    work.design, work.ridge = design_of(A, B, weights, 0), ridge
    cdef Matrix M = work.design.A, X = view(solution)
    cdef double* out = <double*> X.data
    cdef double* norms = <double*> view(residual_norms).data
    work.B, work.wide = work.design.B, M.rows < M.columns
    if work.wide:
        work.design.A = Matrix(M.data, M.columns, M.rows, M.column_step, M.row_step, M.single)
        work.design.B.data, work.design.width = NULL, M.rows
    cdef Py_ssize_t n = work.design.width, span = round_up(n + X.columns, TILE_COLUMNS), i, target
    cdef Py_ssize_t room = max(descent_scratch(n), (STRIP + 1) * span)
    cdef double condition, squares
    work.n, work.span, work.smallest = n, span, 1
    cdef double* memory = <double*> calloc(span * (span + 1) + room + n * (n + 6) + X.rows, sizeof(double))
    if memory == NULL:
        raise MemoryError
    work.G = on_line(memory)
    work.scratch = work.G + span * span
    work.R = work.scratch + room
    work.scale, work.step = work.R + n * n, work.R + n * (n + 1)
    work.x, work.descent = <Pair*> (work.step + n), <Pair*> (work.step + 3 * n)
    work.residuals = work.step + 5 * n if work.wide else NULL
    with nogil:
        condition = factor(&work, least)
        # What rounding adds to G bounds the share of its error that a step leaves.
        work.contraction = 4 * DBL_EPSILON * (n + sqrt(work.design.A.rows)) / (work.smallest * work.smallest)
        for target in range(X.columns if condition else 0):
            squares = refine(&work, target)
            if squares < 0:
                condition = 0
                break
            norms[target] = sqrt(squares)
            for i in range(X.rows):  # The turned problem's residual is 0 − Aᵀy.
                out[i * X.columns + target] = -work.residuals[i] if work.wide else work.x[i].high
        free(memory)
    return condition
