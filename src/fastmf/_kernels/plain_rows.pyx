"""The commonest ratings file, rows of bare numbers, read several times faster than a general parser can."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

cdef double[16] TENS = [1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15]


cdef inline const uint8_t* digits(const uint8_t* at, uint64_t* number) noexcept nogil:
    while <uint8_t>(at[0] - c"0") < 10:
        number[0] = number[0] * 10 + (at[0] - c"0")
        at += 1
    return at


cdef inline const uint8_t* integer(const uint8_t* start, int64_t* out) noexcept nogil:
    cdef uint64_t number = 0
    cdef const uint8_t* end = digits(start, &number)
    out[0] = <int64_t>number
    return end if 0 < end - start < 19 and (start[0] != c"0" or end - start == 1) else NULL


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


cdef inline const uint8_t* unwanted(const uint8_t* at, uint8_t delimiter) noexcept nogil:
    while at[0] != delimiter and at[0] != c'"' and at[0] > c" ":
        at += 1
    return at


def parse(
    const uint8_t[::1] block, uint8_t delimiter, bint doubled,
    const int64_t[::1] targets, const uint8_t[::1] is_decimal, int64_t[:, ::1] out,
):
    """Read field f of each line into row targets[f] of `out`, as int64 or float64; -1 passes over a field.

    `block` has one line per column of `out`. Returns False as soon as anything else is in it.
    """
    cdef const uint8_t* at = &block[0]
    cdef const uint8_t* start
    cdef int64_t line, field, last = targets.shape[0] - 1
    cdef bint good = block.shape[0] > 0 and block[block.shape[0] - 1] == c"\n"
    cdef bint fractions = delimiter != c";"  # Between semicolons, 1.234 may be a thousand and more.
    with nogil:
        for line in range(out.shape[1] if good else 0):
            for field in range(last + 1):
                start = at
                if targets[field] < 0:
                    at = unwanted(at, delimiter)
                elif is_decimal[field]:
                    at = decimal(at, <double*>&out[targets[field], line], fractions)
                else:
                    at = integer(at, &out[targets[field], line])
                if at == NULL or at == start:
                    good = False
                elif field < last:
                    good = at[0] == delimiter and at[doubled] == delimiter
                    at += 1 + doubled
                else:
                    at += at[0] == c"\r"
                    good = at[0] == c"\n"
                    at += 1
                if not good:
                    break
            if not good:
                break
    return good
