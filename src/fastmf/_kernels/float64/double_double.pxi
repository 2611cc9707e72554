# Arithmetic on numbers held as high + low, good to about 32 digits. Every operation must round on its own,
# so whatever uses this is compiled with -ffp-contract=off.

ctypedef struct Pair:
    double high
    double low

ctypedef struct Sums:
    double high[CHAINS]
    double low[CHAINS]


cdef inline double upper_half(double a) noexcept nogil:
    """`a` rounded to 26 bits, so that products of halves are exact."""
    cdef uint64_t bits
    memcpy(&bits, &a, 8)
    bits = (bits + (1 << 26)) >> 27 << 27
    memcpy(&a, &bits, 8)
    return a


cdef inline Pair exact_sum(double a, double b) noexcept nogil:
    cdef double total = a + b, b_part = total - a
    return Pair(total, (a - (total - b_part)) + (b - b_part))


cdef inline Pair times(double a, Pair b) noexcept nogil:
    cdef double a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b.high), b2 = b.high - b1
    cdef double product = a * b.high
    return Pair(product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2 + a * b.low)


cdef inline Pair plus(Pair a, Pair b) noexcept nogil:
    """The low part may grow past the high part's last digit; `tidy` puts that right."""
    cdef Pair total = exact_sum(a.high, b.high)
    return Pair(total.high, a.low + (total.low + b.low))


cdef inline Pair tidy(Pair a) noexcept nogil:
    return exact_sum(a.high, a.low)


cdef inline void add_dot(
    Sums* total, const double* a, const double* high, const double* low, Py_ssize_t length
) noexcept nogil:
    """total += a · (high + low), for a length that is a multiple of CHAINS."""
    cdef Sums sums = total[0]
    cdef Pair lane_sum
    cdef Py_ssize_t group, lane, i
    for group in range(length // CHAINS):
        for lane in range(CHAINS):
            i = group * CHAINS + lane
            lane_sum = plus(Pair(sums.high[lane], sums.low[lane]), times(a[i], Pair(high[i], low[i])))
            sums.high[lane], sums.low[lane] = lane_sum.high, lane_sum.low
    total[0] = sums


cdef inline void subtract_multiple(
    double* high, double* low, const double* a, Pair x, Py_ssize_t length
) noexcept nogil:
    """high + low −= x a"""
    cdef Pair rest, negative = Pair(-x.high, -x.low)
    cdef Py_ssize_t i
    for i in range(length):
        rest = plus(Pair(high[i], low[i]), times(a[i], negative))
        high[i], low[i] = rest.high, rest.low
