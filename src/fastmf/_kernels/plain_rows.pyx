"""The commonest ratings file, rows of bare numbers and ASCII ids, read several times faster than in general.

Long fields are passed eight bytes at a time, as little-endian words.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef double[16] TENS = [1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15]


cdef inline uint64_t each(uint8_t byte) noexcept nogil:
    return 0x0101010101010101ULL * byte


cdef inline uint64_t matches(uint64_t word, uint8_t byte) noexcept nogil:
    """Of ASCII, has a top bit set if `byte` occurs."""
    return (word ^ each(byte)) - each(1)


cdef inline uint64_t word_at(const uint8_t* at) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


cdef inline const uint8_t* digits(const uint8_t* at, uint64_t* number) noexcept nogil:
    while <uint8_t>(at[0] - c"0") < 10:
        number[0] = number[0] * 10 + (at[0] - c"0")
        at += 1
    return at


cdef inline const uint8_t* many_digits(const uint8_t* at, uint64_t* number) noexcept nogil:
    cdef uint64_t word = word_at(at) ^ each(c"0")
    while not (word + each(0x80 - 10) | word) & each(0x80):
        # Neighbouring digits are joined, then pairs of them, then fours.
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
        number[0] = number[0] * 100_000_000 + ((word * 10_000 + (word >> 32)) & 0xFFFFFFFFULL)
        at += 8
        word = word_at(at) ^ each(c"0")
    return digits(at, number)


cdef inline const uint8_t* integer(const uint8_t* start, int64_t* out) noexcept nogil:
    """Only as an int64 prints."""
    cdef uint64_t size = 0
    cdef bint negative = start[0] == c"-"
    cdef const uint8_t* end = many_digits(start + negative, &size)
    out[0] = <int64_t>(0 - size if negative else size)
    if not 0 < end - start - negative < 20 or size >> 63 or start[negative] == c"0" and end - start > 1:
        return NULL
    return end


cdef inline const uint8_t* decimal(const uint8_t* start, double* out, bint fractions) noexcept nogil:
    """Up to 15 digits and their power of ten are exact in a double, so the quotient is correctly rounded."""
    cdef uint64_t number = 0
    cdef bint negative = start[0] == c"-"
    cdef const uint8_t* point = digits(start + negative, &number)
    cdef const uint8_t* end = digits(point + 1, &number) if point[0] == c"." else point
    cdef int64_t places = end - point - (end > point)
    if point == start + negative or end - start > 15 or places == 3 and not fractions:
        return NULL
    out[0] = <int64_t>number / (-TENS[places] if negative else TENS[places])
    return end


cdef inline const uint8_t* text(
    const uint8_t* start, uint8_t delimiter, uint8_t* data, int64_t* offsets
) noexcept nogil:
    """Append printable ASCII that needs no tidying to `data`. Quotes around it are passed over."""
    cdef bint quoted = start[0] == c'"' and delimiter != c":"
    cdef const uint8_t* first = start + quoted
    cdef uint8_t* target = data + offsets[0]
    cdef uint64_t word
    cdef int64_t n = 0
    while True:
        word = word_at(first + n)
        memcpy(target + n, &word, 8)
        if (word | word - each(c" ") | matches(word, delimiter) | matches(word, c'"')) & each(0x80):
            break
        n += 8
    while c" " <= first[n] < 0x80 and first[n] != delimiter and first[n] != c'"':
        n += 1
    offsets[1] = offsets[0] + n
    if n == 0 or first[0] == c" " or first[0] == c"'" or first[n - 1] == c" " or quoted and first[n] != c'"':
        return NULL
    return first + n + quoted


cdef inline const uint8_t* unwanted(const uint8_t* start, uint8_t delimiter) noexcept nogil:
    cdef const uint8_t* at = start
    while at[0] != delimiter and at[0] != c'"' and at[0] > c" ":
        at += 1
    return at if at > start else NULL


def parse(
    const uint8_t[::1] block, uint8_t delimiter, bint doubled, const uint8_t[::1] types,
    const int64_t[::1] targets, int64_t[:, ::1] out, uint8_t[:, ::1] data,
):
    """Read field f of each line into out[targets[f], 1:]. Returns the first field that does not fit, or -1.

    `types[f]` is "i" for int64, "f" for float64, "t" for the ends of texts in data[targets[f]], or "-".
    `block` has those lines and 8 bytes to spare. `out` starts with a column of zeros.
    """
    cdef const uint8_t* at = &block[0]
    cdef int64_t* cell
    cdef int64_t line, field, last = targets.shape[0] - 1
    cdef bint fractions = delimiter != c";"  # Between semicolons, 1.234 may be a thousand and more.
    with nogil:
        for line in range(1, out.shape[1]):
            for field in range(last + 1):
                cell = &out[targets[field], line]
                if types[field] == c"i":
                    at = integer(at, cell)
                elif types[field] == c"f":
                    at = decimal(at, <double*>cell, fractions)
                elif types[field] == c"t":
                    at = text(at, delimiter, &data[targets[field], 0], cell - 1)
                else:
                    at = unwanted(at, delimiter)
                if at and field < last:
                    at = at + 1 + doubled if at[0] == delimiter and at[doubled] == delimiter else NULL
                elif at:
                    at += at[0] == c"\r"
                    at = at + 1 if at[0] == c"\n" else NULL
                if not at:
                    with gil:
                        return field
    return -1
