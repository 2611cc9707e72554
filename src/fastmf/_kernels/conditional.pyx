"""The gaps of Gaussian rows, given their known cells.

With P the inverse of the covariance, a row's gaps g have the covariance P[g, g]⁻¹, and their mean lies
P[g, g]⁻¹ P[g, known] (x − mean)[known] under the model's.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport isnan
from libc.stdint cimport int64_t

from fastmf._kernels.design cimport TILE_COLUMNS, dot, on_line, round_up, vectorized


cdef inline void invert(double* M, Py_ssize_t size, Py_ssize_t span) noexcept nogil:
    """[A b] ← [A⁻¹ A⁻¹b] by Gauss and Jordan's elimination, which needs no pivoting as A is positive definite."""
    cdef double lanes[TILE_COLUMNS]
    cdef double multiple
    cdef Py_ssize_t pivot, i, left, j
    for pivot in range(size):
        multiple = 1 / M[pivot * span + pivot]
        M[pivot * span + pivot] = 1
        for j in range(span):
            M[pivot * span + j] *= multiple
        for i in range(size):
            M[size * span + i] = M[i * span + pivot] * (i != pivot)
        for i in range(size):
            M[i * span + pivot] *= i == pivot
        for left from 0 <= left < span by TILE_COLUMNS:
            for j in range(TILE_COLUMNS):
                lanes[j] = M[pivot * span + left + j]
            for i in range(size):
                multiple = M[size * span + i]
                for j in range(TILE_COLUMNS):
                    M[i * span + left + j] -= multiple * lanes[j]


cdef vectorized condition_row(
    const double* row, const double* mean, const double* precision, Py_ssize_t n,
    double* estimates, double* covariance, double* scratch,
) noexcept nogil:
    cdef int64_t* gaps = <int64_t*> scratch
    cdef double* centered = scratch + n
    cdef double* M = on_line(centered + n)
    cdef Py_ssize_t size = 0, span, i, j
    for j in range(n):
        centered[j] = 0 if isnan(row[j]) else row[j] - mean[j]
    for j in range(n):
        gaps[size] = j
        size += isnan(row[j]) != 0
    span = round_up(size + 1, TILE_COLUMNS)
    for i in range(size):
        for j in range(span - TILE_COLUMNS, span):
            M[i * span + j] = 0
        for j in range(size):
            M[i * span + j] = precision[gaps[i] * n + gaps[j]]
        M[i * span + size] = dot(precision + gaps[i] * n, centered, n)
    invert(M, size, span)
    for i in range(size):
        estimates[i] = mean[gaps[i]] - M[i * span + size]
        for j in range(size):
            covariance[gaps[i] * n + gaps[j]] += M[i * span + j]


def scratch_size(Py_ssize_t n):
    return (n + 3) * (n + 2 * TILE_COLUMNS)


def condition_rows(
    const double[:, ::1] table, const int64_t[::1] offsets, const double[::1] mean,
    const double[:, ::1] precision, double[::1] estimates, double[:, :, ::1] shares, double[:, ::1] scratch,
):
    """Write the means of row i's gaps (NaN) from estimates[offsets[i]] on, with a thread for each scratch row.

    Each of `shares` gains the covariances of an equal share of the rows.
    """
    cdef Py_ssize_t m = table.shape[0], parts = shares.shape[0], part, i
    for part in prange(parts, nogil=True, num_threads=scratch.shape[0], schedule="dynamic"):
        for i in range(m * part // parts, m * (part + 1) // parts):
            if offsets[i + 1] > offsets[i]:
                condition_row(
                    &table[i, 0], &mean[0], &precision[0, 0], table.shape[1],
                    &estimates[offsets[i]], &shares[part, 0, 0], &scratch[threadid(), 0],
                )
