"""Gaussian processes over each row's ascending times, of covariance Σₛ varianceₛ exp(−|t − t′| / scaleₛ).

Each term is a Markov process, so both calls take time in proportion to the events.
"""

from libc.math cimport exp, fabs
from libc.stdint cimport int32_t, int64_t

cdef enum:
    TERMS = 4

N_TERMS = TERMS


cdef inline double decay(double gap, double scale) noexcept nogil:
    return exp(-fabs(gap) / scale) if fabs(gap) < 20 * scale else 0


def solve(const int64_t[::1] offsets, const double[::1] times, const double[::1] values,
          const double[::1] noises, const double[::1] scales, const double[::1] variances,
          double[:, :, ::1] scratch, float[::1] out):
    """out = (covariance + diag(noises))⁻¹ values, by a Kalman filter and its smoother.

    `scratch` is (events of the longest row, 2, TERMS).
    """
    cdef double mean[TERMS]
    cdef double spread[TERMS]
    cdef double later[TERMS]
    cdef double covariance[TERMS][TERMS]
    cdef double innovation, variance, coefficient
    cdef double* decays
    cdef double* gains
    cdef int64_t row, j, first
    cdef int a, b
    with nogil:
        for row in range(offsets.shape[0] - 1):
            first = offsets[row]
            for a in range(TERMS):
                mean[a] = later[a] = 0
                for b in range(TERMS):
                    covariance[a][b] = 0

            for j in range(first, offsets[row + 1]):
                decays, gains = &scratch[j - first, 0, 0], &scratch[j - first, 1, 0]
                for a in range(TERMS):
                    decays[a] = decay(times[j] - times[j - 1], scales[a]) if j > first else 0
                innovation, variance = values[j], noises[j]
                for a in range(TERMS):
                    mean[a] *= decays[a]
                    covariance[a][a] -= variances[a]
                    spread[a] = variances[a]
                    for b in range(TERMS):
                        covariance[a][b] *= decays[a] * decays[b]
                        spread[a] += covariance[a][b]
                    covariance[a][a] += variances[a]
                    innovation -= mean[a]
                    variance += spread[a]
                for a in range(TERMS):
                    gains[a] = spread[a] / variance
                    mean[a] += gains[a] * innovation
                    for b in range(TERMS):
                        covariance[a][b] -= gains[a] * spread[b]
                out[j] = innovation / variance

            for j in reversed(range(first, offsets[row + 1])):
                decays, gains = &scratch[j - first, 0, 0], &scratch[j - first, 1, 0]
                coefficient = out[j]
                for a in range(TERMS):
                    coefficient -= gains[a] * later[a]
                for a in range(TERMS):
                    later[a] = (later[a] + coefficient) * decays[a]
                out[j] = coefficient


def add_means(const int64_t[::1] offsets, const double[::1] times, const float[::1] coefficients,
              const double[::1] scales, const double[::1] variances, const int32_t[::1] rows,
              const double[::1] asked, bint backward, double[::1] out):
    """out[q] += Σⱼ covariance(asked[q], times[j]) coefficients[j], over the events of rows[q] up to that time
    or, if `backward`, after it. The queries ascend by row and time."""
    cdef double[TERMS] sums = [0, 0, 0, 0]
    cdef double now = 0
    cdef int64_t done, q, j = 0, stop = 0, step = -1 if backward else 1
    cdef int a
    with nogil:
        for done in range(rows.shape[0]):
            q = rows.shape[0] - 1 - done if backward else done
            if done == 0 or rows[q] != rows[q - step]:
                j, stop = offsets[rows[q] + backward] - backward, offsets[rows[q] + 1 - backward] - backward
                for a in range(TERMS):
                    sums[a] = 0
            while j != stop and (times[j] > asked[q]) == backward:
                for a in range(TERMS):
                    sums[a] = sums[a] * decay(times[j] - now, scales[a]) + coefficients[j]
                now = times[j]
                j += step
            for a in range(TERMS):
                out[q] += variances[a] * decay(asked[q] - now, scales[a]) * sums[a]
