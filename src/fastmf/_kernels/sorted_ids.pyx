"""Putting ids in order, and finding one among ordered ones. Text i is data[offsets[i]:offsets[i + 1]]."""

from cython cimport final
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp


def sorting_keys(const int64_t[::1] offsets, const uint8_t[::1] data, uint64_t[::1] keys):
    """The 8 bytes after those that all texts start with, as numbers in the texts' order. They may tie."""
    cdef int64_t i, at, shared = offsets[1] - offsets[0]
    cdef uint64_t key
    with nogil:
        for i in range(keys.shape[0]):
            at, shared = 0, min(shared, offsets[i + 1] - offsets[i])
            while at < shared and data[offsets[i] + at] == data[offsets[0] + at]:
                at += 1
            shared = at
        for i in range(keys.shape[0]):
            key = 0
            for at in range(offsets[i] + shared, offsets[i] + shared + 8):
                key = key << 8 | (data[at] if at < offsets[i + 1] else 0)
            keys[i] = key


cdef inline int compare(
    const uint8_t* one, int64_t length, const uint8_t* other, int64_t other_length
) noexcept nogil:
    return memcmp(one, other, min(length, other_length)) or (length > other_length) - (length < other_length)


def text_ascends(const int64_t[::1] offsets, const uint8_t[::1] data):
    """Whether each text sorts after the one before it, byte by byte."""
    cdef int64_t i, start, middle
    for i in range(1, offsets.shape[0] - 1):
        start, middle = offsets[i - 1], offsets[i]
        if compare(&data[start], middle - start, &data[middle], offsets[i + 1] - middle) >= 0:
            return False
    return True


@final
cdef class Search:
    """Bisects ascending ids: 64-bit integers in `ids` or, given `data`, texts with those offsets."""

    cdef const int64_t[::1] ids
    cdef const uint8_t[::1] data
    cdef bint is_unsigned

    def __init__(self, const int64_t[::1] ids, const uint8_t[::1] data, bint is_unsigned):
        self.ids, self.data, self.is_unsigned = ids, data, is_unsigned

    def __call__(self, one):
        """The position of this integer or `str`, or -1."""
        try:
            if self.data is not None:
                return self.text(one.encode())
            return self.integer(<uint64_t>one if self.is_unsigned else <uint64_t><int64_t>one)
        except OverflowError:
            return -1

    cdef int64_t integer(self, uint64_t bits) noexcept:
        """Distances from the first id ascend, whether or not the ids have a sign."""
        cdef const uint64_t* ids = <const uint64_t*>&self.ids[0]
        cdef int64_t half, at = 0, n = self.ids.shape[0]
        while n > 1:
            half = n >> 1
            at += half if ids[at + half] - ids[0] <= bits - ids[0] else 0
            n -= half
        return at if n and ids[at] == bits else -1

    cdef int64_t text(self, bytes wanted) noexcept:
        cdef int64_t at, start, low = 0, high = self.ids.shape[0] - 1
        cdef int order
        while low < high:
            at = (low + high) >> 1
            start = self.ids[at]
            order = compare(&self.data[start], self.ids[at + 1] - start, wanted, len(wanted))
            if order == 0:
                return at
            low, high = (at + 1, high) if order < 0 else (low, at)
        return -1
