"""Building and transposing compressed sparse rows, by stable counting sorts."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memmove


cdef extern from "simd.h" nogil:
    void prefetch(const void* address)

cdef enum:
    AHEAD = 32  # Entries between a prefetch and its use.


def plan(const int32_t[::1] keys, uint32_t[:, ::1] cursors, int64_t[::1] offsets):
    """Cut the entries into one part per row of the zeroed `cursors`, each for a thread.

    Leaves in `offsets` where each key's entries go, and in `cursors` where each part's share of them goes.
    """
    cdef int64_t part, at, key, count, total = 0, n = keys.shape[0]
    cdef int n_parts = cursors.shape[0]
    with nogil:
        for part in prange(n_parts, num_threads=n_parts, schedule="static"):
            for at in range(n * part // n_parts, n * (part + 1) // n_parts):
                cursors[part, keys[at]] += 1
        offsets[0] = 0
        for key in range(cursors.shape[1]):
            for part in range(n_parts):
                count = cursors[part, key]
                cursors[part, key] = <uint32_t>total
                total = total + count
            offsets[key + 1] = total


cdef inline uint32_t next_place(
    const int32_t* keys, int64_t n_left, uint32_t* cursors, const int32_t* first, const void* second
) noexcept nogil:
    """Where keys[0] goes. Later entries' places in two arrays of 4-byte elements are fetched meanwhile."""
    cdef uint32_t place = cursors[keys[0]]
    cursors[keys[0]] = place + 1
    if n_left > 2 * AHEAD:
        prefetch(cursors + keys[2 * AHEAD])
        prefetch(first + cursors[keys[AHEAD]])
        prefetch(<const int32_t*>second + cursors[keys[AHEAD]])
    return place


def group(
    const int32_t[::1] rows, const int32_t[::1] columns, uint32_t[:, ::1] cursors,
    int32_t[::1] indices, uint32_t[::1] positions,
):
    """Move each entry's column and position to its row, as planned."""
    cdef int64_t part, at, to, n = rows.shape[0]
    cdef int n_parts = cursors.shape[0]
    for part in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        for at in range(n * part // n_parts, n * (part + 1) // n_parts):
            to = next_place(&rows[at], n - at, &cursors[part, 0], &indices[0], &positions[0])
            indices[to] = columns[at]
            positions[to] = <uint32_t>at


def transpose(
    const int64_t[::1] offsets, const int32_t[::1] indices, const float[::1] values, const float[::1] weights,
    uint32_t[:, ::1] cursors, int32_t[::1] new_indices, float[::1] new_values, float[::1] new_weights,
):
    """Move each entry to its column, as planned."""
    cdef int64_t part, row, at, to, n = indices.shape[0]
    cdef int n_parts = cursors.shape[0]
    cdef bint weighted = weights is not None
    for part in prange(n_parts, nogil=True, num_threads=n_parts, schedule="static"):
        row = 0
        for at in range(n * part // n_parts, n * (part + 1) // n_parts):
            while offsets[row + 1] <= at:
                row = row + 1
            to = next_place(&indices[at], n - at, &cursors[part, 0], &new_indices[0], &new_values[0])
            new_indices[to] = <int32_t>row
            new_values[to] = values[at]
            if weighted:
                new_weights[to] = weights[at]


def expand(const int64_t[::1] offsets, int32_t[::1] rows, int n_threads):
    """Write each entry's row."""
    cdef int64_t row, at
    for row in prange(offsets.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="static"):
        for at in range(offsets[row], offsets[row + 1]):
            rows[at] = <int32_t>row


def copy_rows(
    const int32_t[::1] source, const int64_t[::1] starts, const int64_t[::1] offsets, int32_t[::1] target
):
    """Fill each row of `target` from source[starts[row]:]. Moving rows down within one array is allowed."""
    cdef int64_t row
    with nogil:
        for row in range(starts.shape[0]):
            memmove(&target[offsets[row]], &source[starts[row]], 4 * (offsets[row + 1] - offsets[row]))


def spread_rows(int32_t[::1] array, const int64_t[::1] offsets, const int64_t[::1] starts):
    """Move each row up to array[starts[row]:], which undoes a `copy_rows` within one array."""
    cdef int64_t row
    with nogil:
        for row in reversed(range(starts.shape[0])):
            memmove(&array[starts[row]], &array[offsets[row]], 4 * (offsets[row + 1] - offsets[row]))


def rows_are_valid(const int64_t[::1] offsets, const int32_t[::1] indices, int64_t n_columns, int n_threads):
    """Whether every row's indices ascend within [0, n_columns). The offsets have been checked."""
    cdef int64_t row, at, faults = 0
    for row in prange(offsets.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="static"):
        if offsets[row] < offsets[row + 1]:
            faults += indices[offsets[row]] < 0 or indices[offsets[row + 1] - 1] >= n_columns
        for at in range(offsets[row] + 1, offsets[row + 1]):
            faults += indices[at] <= indices[at - 1]
    return faults == 0
