# Arithmetic on numbers held as high + low, good to about 32 digits. Every operation must round on its own,
# so whatever uses this is compiled with -ffp-contract=off.

cdef enum:
    CHAINS = 8  # Independent partial sums, for the compiler to vectorize.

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


cdef inline Pair less_product(Pair total, Pair a, Pair b) noexcept nogil:
    """total − a b"""
    cdef Pair product = times(-a.high, b)
    return plus(total, Pair(product.high, product.low - a.low * b.high))


cdef inline Pair over(Pair a, Pair b) noexcept nogil:
    cdef double quotient = (a.high + a.low) / b.high
    cdef Pair rest = plus(a, times(-quotient, b))
    return exact_sum(quotient, (rest.high + rest.low) / b.high)


cdef inline Pair square_root(Pair a) noexcept nogil:
    cdef double root = sqrt(a.high + a.low)
    cdef Pair rest = plus(a, times(-root, Pair(root, 0)))
    return exact_sum(root, (rest.high + rest.low) / (2 * root))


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


cdef inline Pair add_lanes(Pair total, const Sums* sums) noexcept nogil:
    cdef int lane
    for lane in range(CHAINS):
        total = plus(total, Pair(sums.high[lane], sums.low[lane]))
    return tidy(total)


cdef inline void subtract_multiple(
    double* high, double* low, const double* a, Pair x, Py_ssize_t length
) noexcept nogil:
    """high + low −= x a"""
    cdef Pair rest, negative = Pair(-x.high, -x.low)
    cdef Py_ssize_t i
    for i in range(length):
        rest = plus(Pair(high[i], low[i]), times(a[i], negative))
        high[i], low[i] = rest.high, rest.low
