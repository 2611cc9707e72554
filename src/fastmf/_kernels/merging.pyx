"""Sorting rows and merging their repeated pairs, or just copying entries that need neither."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset


cdef extern from "simd.h" nogil:
    void prefetch(const void* address)

ctypedef fused Value:
    float
    double
    int64_t

ctypedef fused Time:
    int32_t
    int64_t
    double

cdef enum:
    LAST, FIRST, SUM, MEAN, MAX

cdef enum:
    SHORT_ROW = 48
    AHEAD = 32  # Entries between a prefetch and its use.
    BLOCK = 4096  # Entries that a thread takes at a time.

RULES = ("last", "first", "sum", "mean", "max")


def pairs_ascend(const int32_t[::1] rows, const int32_t[::1] columns, int n_threads):
    """Whether the entries are in the order of compressed rows already, with no pair twice."""
    cdef int64_t start, at, n = rows.shape[0]
    cdef int descends, faults = 0
    for start in prange(1, n, BLOCK, nogil=True, num_threads=n_threads, schedule="static"):
        descends = 0
        for at in range(start, min(start + BLOCK, n)):
            descends = descends | (rows[at] - rows[at - 1] < (columns[at] <= columns[at - 1]))
        faults += descends
        if descends:
            break
    return faults == 0


def compress(
    const int32_t[::1] rows, const int32_t[::1] columns, const Value[::1] values, double origin,
    int64_t[::1] offsets, int32_t[::1] new_indices, float[::1] new_values, int n_threads,
):
    """Compressed rows from entries whose pairs ascend. The offsets after the last entry's row are left."""
    cdef int64_t start, at, row, n = rows.shape[0]
    for start in prange(0, n, BLOCK, nogil=True, num_threads=n_threads, schedule="static"):
        for at in range(start, min(start + BLOCK, n)):
            new_indices[at], new_values[at] = columns[at], <float>(<double>values[at] - origin)
        at = start
        for row in range(rows[start - 1] + 1 if start else 0, rows[min(start + BLOCK, n) - 1] + 1):
            while at + 8 < n and rows[at + 8] < row:
                at = at + 8
            while rows[at] < row:
                at = at + 1
            offsets[row] = at


cdef void rank_sort(int32_t* indices, uint32_t* positions, int n) noexcept nogil:
    """An entry's place is the number that sort before it: quadratic, but vectorized and free of branches."""
    cdef int32_t[SHORT_ROW] old_indices
    cdef uint32_t[SHORT_ROW] old_positions
    cdef int i, j, place
    memcpy(old_indices, indices, 4 * n)
    memcpy(old_positions, positions, 4 * n)
    for i in range(n):
        place = 0
        for j in range(n):
            place += old_indices[j] < old_indices[i] + (j < i)
        indices[place], positions[place] = old_indices[i], old_positions[i]


cdef bint radix_sort(int32_t* indices, uint32_t* positions, int64_t n, int n_bytes) noexcept nogil:
    cdef uint64_t* scratch = <uint64_t*>malloc(16 * n)
    cdef uint32_t[257] starts
    cdef int64_t i
    cdef int shift, digit
    if not scratch:
        return False
    cdef uint64_t* source = scratch
    cdef uint64_t* target = scratch + n
    for i in range(n):
        source[i] = <uint64_t>positions[i] << 32 | <uint32_t>indices[i]
    for shift in range(0, 8 * n_bytes, 8):
        memset(starts, 0, sizeof(starts))
        for i in range(n):
            starts[(source[i] >> shift & 255) + 1] += 1
        for digit in range(255):
            starts[digit + 1] += starts[digit]
        for i in range(n):
            digit = source[i] >> shift & 255
            target[starts[digit]] = source[i]
            starts[digit] += 1
        source, target = target, source
    for i in range(n):
        indices[i], positions[i] = <int32_t>source[i], <uint32_t>(source[i] >> 32)
    free(scratch)
    return True


cdef bint sort_row(int32_t* indices, uint32_t* positions, int64_t n, int n_bytes) noexcept nogil:
    cdef int64_t i
    cdef int descends = 0
    for i in range(1, n):
        descends |= indices[i] < indices[i - 1]
    if descends and n > SHORT_ROW:
        return radix_sort(indices, positions, n, n_bytes)
    if descends:
        rank_sort(indices, positions, <int>n)
    return True


def sort_rows(
    const int64_t[::1] offsets, int32_t[::1] indices, uint32_t[::1] positions, n_columns, int n_threads
):
    """Sort each row by index, keeping the order of equal ones."""
    cdef int n_bytes = (int(n_columns).bit_length() + 7) // 8
    cdef int64_t row, start, failures = 0
    for row in prange(
        offsets.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=256
    ):
        start = offsets[row]
        failures += not sort_row(&indices[start], &positions[start], offsets[row + 1] - start, n_bytes)
    if failures:
        raise MemoryError("no memory is left to sort a row")


cdef inline uint32_t float_bits(float value) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    return bits


def merge(
    const int64_t[::1] offsets, int32_t[::1] indices, uint32_t[::1] positions,
    const Value[::1] values, const float[::1] weights, const Time[::1] times,
    int rule, double origin, bint drop_zeros, float[::1] new_weights, int64_t[::1] counts, int n_threads,
):
    """Make one entry of each run of equal indices, and write its float32 value over `positions`.

    A row's `counts[row]` entries are left at its start. `times` is empty when there are none.
    `drop_zeros` drops negative results too.
    """
    cdef bint weighted = weights is not None, timed = times.shape[0] > 0, later
    cdef int64_t row, at, first, stop, to, own_stop, n_rows = counts.shape[0]
    cdef uint32_t chosen, other
    cdef double value, weight, mass, total, weighted_total
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=256):
        at, to, stop = offsets[row], offsets[row], offsets[row + 1]
        own_stop = offsets[min((row | 255) + 1, n_rows)]  # Later positions may be another thread's.
        while at < stop:
            if at + AHEAD < own_stop:
                prefetch(&values[positions[at + AHEAD]])
            first, chosen = at, positions[at]
            value = values[chosen]
            mass = weights[chosen] if weighted else 1
            at = at + 1
            if at < stop and indices[at] == indices[first]:
                total, weighted_total = value, mass * value
                while at < stop and indices[at] == indices[first]:
                    other = positions[at]
                    # An unknown time (NaN) counts as the earliest.
                    later = not timed or times[other] >= times[chosen] or times[chosen] != times[chosen]
                    if values[other] > values[chosen] if rule == MAX else later == (rule == LAST):
                        chosen = other
                    weight = weights[other] if weighted else 1
                    total, mass = total + values[other], mass + weight
                    weighted_total = weighted_total + weight * values[other]
                    at = at + 1
                if rule == SUM:
                    value, mass = total, mass / (at - first)
                elif rule == MEAN:
                    value = weighted_total / mass if mass > 0 else total / (at - first)
                else:
                    value, mass = values[chosen], weights[chosen] if weighted else 1
            if value > 0 or not drop_zeros:
                positions[to] = float_bits(<float>(value - origin))
                indices[to] = indices[first]
                if weighted:
                    new_weights[to] = <float>mass
                to = to + 1
        counts[row] = to - offsets[row]
