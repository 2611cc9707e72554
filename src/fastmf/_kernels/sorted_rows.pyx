"""Compressed rows of ascending integers, as sets."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy


def contains(const int64_t[::1] offsets, const int32_t[::1] members, const int32_t[::1] rows,
             const int32_t[::1] asked, uint8_t[::1] out):
    """out[j] = whether asked[j] is in row rows[j]. A row that is out of range is empty."""
    cdef int64_t j, first, count
    with nogil:
        for j in range(rows.shape[0]):
            first = count = 0
            if 0 <= rows[j] < offsets.shape[0] - 1:
                first, count = offsets[rows[j]], offsets[rows[j] + 1] - offsets[rows[j]]
            while count > 1:  # bisection without a branch to mispredict
                first += count // 2 * (members[first + count // 2] <= asked[j])
                count -= count // 2
            out[j] = count and members[first] == asked[j]


cdef inline int64_t append(int32_t* out, const int32_t* start, const int32_t* stop) noexcept nogil:
    if stop > start:
        memcpy(out, start, (stop - start) * sizeof(int32_t))
    return stop - start


def unite(const int64_t[::1] offsets, const int32_t[::1] members, const int64_t[::1] other_offsets,
          const int32_t[::1] other_members, int64_t[::1] out_offsets, int32_t[::1] out):
    """Write the union of each pair of rows. `out` has room for both."""
    cdef int64_t row, i, j, stop, other_stop, total = 0
    cdef int32_t one, other
    with nogil:
        out_offsets[0] = 0
        for row in range(offsets.shape[0] - 1):
            i, stop = offsets[row], offsets[row + 1]
            j, other_stop = other_offsets[row], other_offsets[row + 1]
            while i < stop and j < other_stop:
                one, other = members[i], other_members[j]
                out[total] = min(one, other)
                i, j, total = i + (one <= other), j + (other <= one), total + 1
            total += append(&out[total], &members[i], &members[stop])
            total += append(&out[total], &other_members[j], &other_members[other_stop])
            out_offsets[row + 1] = total
