"""Numbering ids in the order in which they first appear, with an open-addressing hash table."""

import numpy as np

from cython cimport final
from cython.parallel cimport prange
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "simd.h" nogil:
    void prefetch(const void* address)

cdef enum:
    BATCH = 128  # Ids whose slots are fetched together.

cdef struct Slot:
    uint64_t key
    int64_t number  # The id's code plus 1, or 0 in a free slot.


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    bits *= 0x9E3779B97F4A7C15ULL
    return (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline uint64_t word_at(const uint8_t* text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline uint64_t text_key(const uint8_t* text, int64_t length) noexcept nogil:
    """Text under 8 bytes is its own key. Longer text is hashed, and marked by the top bit."""
    cdef uint64_t key = length
    cdef uint32_t head, tail
    cdef int64_t at = 0
    if length < 4:
        for at in range(length):
            key = key << 8 | text[at]
        return key
    if length < 8:  # The two halves overlap, which spares a loop of unforeseeable length.
        memcpy(&head, text, 4)
        memcpy(&tail, text + length - 4, 4)
        return key << 56 | <uint64_t>tail << 8 * (length - 4) | head
    key = mix(key)
    while at < length - 8:
        key = (key ^ word_at(text + at)) * 0x9E3779B97F4A7C15ULL
        key ^= key >> 29
        at += 8
    return mix(key ^ word_at(text + length - 8)) | 1ULL << 63


cdef inline bint same_text(const uint8_t* one, const uint8_t* other, int64_t length) noexcept nogil:
    """Of 8 bytes or more."""
    cdef uint64_t differences = word_at(one + length - 8) ^ word_at(other + length - 8)
    cdef int64_t at = 0
    while at < length - 8:
        differences |= word_at(one + at) ^ word_at(other + at)
        at += 8
    return differences == 0


cdef const uint8_t* address(const uint8_t[::1] data) noexcept:
    if data is None:
        return NULL
    return &data[0]


@final
cdef class Numbering:
    """Ids are 64-bit integers in `ids` or, given `data`, the texts data[ids[i]:ids[i + 1]]."""

    cdef readonly int64_t size
    cdef int shift
    cdef Slot[::1] slots
    cdef int64_t[::1] known  # In the form of `ids`.
    cdef uint8_t[::1] known_data

    def __init__(self):
        self.known = np.zeros(1, np.int64)
        self.known_data = np.empty(1, np.uint8)
        self.slots = np.zeros(0, [("key", np.uint64), ("number", np.int64)])
        self.reserve(0, 0)

    def distinct(self):
        """The ids so far, as `ids` and `data`. For integers the last of `ids` is spare."""
        return np.asarray(self.known[:self.size + 1]), np.asarray(self.known_data)

    cdef int reserve(self, int64_t n_ids, int64_t n_bytes) except -1:
        cdef Slot[::1] old = self.slots
        cdef int64_t index, at
        if n_ids > INT32_MAX:
            raise ValueError(f"there are more than {INT32_MAX - BATCH:,} distinct ids")
        if n_bytes > self.known_data.shape[0]:
            self.known_data = np.concatenate([self.known_data, np.empty(n_bytes, np.uint8)])
        if n_ids >= self.known.shape[0]:
            self.shift = 64 - max(10, int(2 * n_ids).bit_length())
            self.slots = np.zeros(1ULL << (64 - self.shift), old.base.dtype)
            spare = np.zeros(self.slots.shape[0] // 2 - self.known.shape[0], np.int64)
            self.known = np.concatenate([self.known, spare])
            with nogil:
                for index in range(old.shape[0]):
                    if old[index].number:
                        at = mix(old[index].key) >> self.shift
                        while self.slots[at].number:
                            at = (at + 1) & (self.slots.shape[0] - 1)
                        self.slots[at] = old[index]
        return 0

    cdef inline void look_up(
        self, const int64_t* ids, const uint8_t* data, int64_t n, int32_t* codes, bint add
    ) noexcept nogil:
        cdef uint64_t[BATCH] keys, homes
        cdef Slot* slots = &self.slots[0]
        cdef int64_t* known = &self.known[0]
        cdef uint8_t* known_data = &self.known_data[0]
        cdef int64_t i, at, code, length = 0, mask = self.slots.shape[0] - 1
        cdef int shift = self.shift
        for i in range(n):
            keys[i] = text_key(data + ids[i], ids[i + 1] - ids[i]) if data else <uint64_t>ids[i]
            homes[i] = mix(keys[i]) >> shift
            prefetch(slots + homes[i])
        if data:  # Then, a level at a time, the text that each slot probably stands for.
            for i in range(n):
                if keys[i] >> 63:
                    while slots[homes[i]].number and slots[homes[i]].key != keys[i]:
                        homes[i] = (homes[i] + 1) & mask
                    prefetch(known + slots[homes[i]].number)
            for i in range(n):
                if keys[i] >> 63 and slots[homes[i]].number:
                    prefetch(known_data + known[slots[homes[i]].number - 1])
                    prefetch(known_data + known[slots[homes[i]].number] - 1)
        for i in range(n):
            at = homes[i]
            if data:
                length = ids[i + 1] - ids[i]
            while True:
                code = slots[at].number - 1
                if code < 0 or slots[at].key == keys[i] and (
                    length < 8
                    or known[code + 1] - known[code] == length
                    and same_text(known_data + known[code], data + ids[i], length)
                ):
                    break
                at = (at + 1) & mask
            if code < 0 and add:
                code = self.size
                self.size += 1
                slots[at].key, slots[at].number = keys[i], self.size
                if data:
                    memcpy(known_data + known[code], data + ids[i], length)
                    known[code + 1] = known[code] + length
                else:
                    known[code] = ids[i]
            codes[i] = <int32_t>code

    def add(self, const int64_t[::1] ids, const uint8_t[::1] data, int32_t[::1] codes):
        """Write each id's code. An id not seen before gets the next one."""
        cdef const uint8_t* text = address(data)
        cdef int64_t n, start = 0, n_bytes = 0
        with nogil:
            while start < codes.shape[0]:
                n = min(<int64_t>BATCH, codes.shape[0] - start)
                if text:
                    n_bytes = self.known[self.size] + ids[start + n] - ids[start]
                if self.size + n >= self.known.shape[0] or n_bytes > self.known_data.shape[0]:
                    with gil:
                        self.reserve(self.size + n, n_bytes)
                if text:
                    self.look_up(&ids[start], text, n, &codes[start], True)
                else:  # The constant makes the compiler drop what is for text.
                    self.look_up(&ids[start], NULL, n, &codes[start], True)
                start += n

    def find(self, const int64_t[::1] ids, const uint8_t[::1] data, int32_t[::1] codes, int n_threads):
        """Write each id's code, or -1."""
        cdef const uint8_t* text = address(data)
        cdef int64_t start, n = codes.shape[0]
        for start in prange(0, n, BATCH, nogil=True, num_threads=n_threads, schedule="static"):
            self.look_up(&ids[start], text, min(<int64_t>BATCH, n - start), &codes[start], False)


def mark(const int64_t[::1] ids, uint8_t[::1] present, int32_t[::1] codes):
    """present[ids] = 1 and codes = ids, for ids that are small enough for both."""
    cdef int64_t i, one
    with nogil:
        for i in range(ids.shape[0]):
            one = ids[i]
            present[one], codes[i] = 1, <int32_t>one


def renumber(int32_t[::1] codes, const int32_t[::1] new_codes, int n_threads):
    """codes = new_codes[codes], in place."""
    cdef int64_t i
    for i in prange(codes.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        codes[i] = new_codes[codes[i]]


cdef inline int64_t up_to_eight_digits(const uint8_t* stop, int64_t length) noexcept nogil:
    """The number that ends at `stop`, or -1 if it has other characters. Reads the 8 bytes before `stop`."""
    cdef uint64_t word, ones = 0x0101010101010101ULL
    memcpy(&word, stop - 8, 8)  # Little-endian: the first digit is in the lowest byte that counts.
    word = (word ^ ones * c"0") >> 8 * (8 - length) << 8 * (8 - length)
    if (word + ones * 0x76 | word) & ones * 0x80:  # A byte over 9.
        return -1
    word = word * 10 + (word >> 8) & 0x00FF00FF00FF00FFULL
    word = word * 100 + (word >> 16) & 0x0000FFFF0000FFFFULL
    return word * 10000 + (word >> 32) & 0xFFFFFFFFULL


def parse_integers(const int64_t[::1] offsets, const uint8_t[::1] data, int64_t[::1] out):
    """Read texts that are exactly how an int64 prints. Returns how many came before one that is not."""
    cdef int64_t i = 0, start, at, stop, length, low
    cdef uint64_t size
    cdef bint negative, digits
    with nogil:
        while i < out.shape[0]:
            stop = offsets[i + 1]
            negative = offsets[i] < stop and data[offsets[i]] == c"-"
            start = offsets[i] + negative
            if not 0 < stop - start < 20 or data[start] == c"0" and stop - offsets[i] > 1:
                break
            length = min(stop - start, 8) if stop >= 8 else 0
            low = up_to_eight_digits(&data[0] + stop, length) if length else 0
            size, digits = 0, low >= 0
            for at in range(start, stop - length):
                digits &= <uint8_t>(data[at] - c"0") < 10
                size = size * 10 + (data[at] - c"0")
            size = size * 100_000_000 + low if length else size
            if not digits or (size - negative) >> 63:
                break
            out[i] = <int64_t>(0 - size if negative else size)
            i += 1
    return i
