# One row's problem, and the passes over its entries. With the other side's vectors vⱼ fixed,
# x = (vector, bias) minimizes
#
#     Σⱼ [wⱼ eⱼ² + base (2eⱼ − 1)] + xᵀ(diag(d) + coupling) x − 2 pullᵀx,    eⱼ = tⱼ − x·(vⱼ, 1).
#
# Ratings have base = 0 and tⱼ the rating less the neighbour's bias. Implicit data has base = tⱼ = 1,
# wⱼ the confidence less 1, and VᵀV in d or the coupling, which makes the sum run over all pairs.

cdef enum:
    RATINGS, LINEAR, LOG, BINARY  # how a stored value becomes tⱼ and wⱼ

cdef enum:
    DIAGONAL, CHOLESKY, NONNEGATIVE  # methods

cdef enum:
    NEAR = 16  # neighbours between a prefetch and its use
    FAR = 40  # the same for short vectors that come from main memory
    VECTORS = 9  # span-long vectors in a Workspace

cdef float FIRST_LANE[LINE]
FIRST_LANE[0] = 1

cdef float LOG1P[1024]  # most counts are small integers
LOG1P[:] = [log1pf(count) for count in range(1024)]


cdef struct Table:  # a vector per row, given as coefficients[row] @ basis
    const float* coefficients
    const float* basis
    Py_ssize_t count


cdef struct Problem:
    const int64_t* offsets
    const int32_t* indices
    const float* values
    const float* weights
    int64_t end
    const float* fixed
    const float* fixed_biases
    Py_ssize_t width, span, size, ahead
    int reading, method, steps
    float center, gain, tolerance, overshoot
    const float* diagonal
    const float* moments
    const float* coupling
    Table extra_diagonal, pull


cdef struct Workspace:
    float* zeros
    float* start
    float* x
    float* diagonal
    float* inverse
    float* residual
    float* preconditioned
    float* direction
    float* image
    float* gram
    float* strip
    const float** neighbors
    float* targets
    float* weights


cdef inline Py_ssize_t matrix_floats(Py_ssize_t span, int method) noexcept nogil:
    return 0 if method == DIAGONAL else span * (span + STRIP)


def row_scratch_size(Py_ssize_t width, Py_ssize_t longest, int method):
    """Floats that each thread of `solve_rows` needs, zeroed."""
    cdef Py_ssize_t span = width + LINE
    return VECTORS * span + matrix_floats(span, method) + 4 * round_up(longest + GROUP + FAR, LINE)


cdef inline Workspace carve(float* start, Py_ssize_t floats, Py_ssize_t span, int method) noexcept nogil:
    cdef float* gram = start + VECTORS * span
    cdef float* staged = gram + matrix_floats(span, method)
    cdef Py_ssize_t room = (start + floats - staged) // 4
    return Workspace(
        start, start + span, start + 2 * span, start + 3 * span, start + 4 * span, start + 5 * span,
        start + 6 * span, start + 7 * span, start + 8 * span,
        gram, gram + (0 if method == DIAGONAL else span * span),
        <const float**>staged, staged + 2 * room, staged + 3 * room,
    )


cdef inline float stage(const Problem* p, const Workspace* w, int64_t first, Py_ssize_t count,
                        Py_ssize_t width) noexcept nogil:
    """Lay out the row's vⱼ, tⱼ and wⱼ, padded to whole groups, and return Σ wⱼ."""
    cdef const int32_t* indices = p.indices + first
    cdef const float* values = p.values + first
    cdef const float* fixed = p.fixed
    cdef float* targets = w.targets
    cdef float* weights = w.weights
    cdef float value, center = p.center, gain = p.gain
    cdef Py_ssize_t j, padded = round_up(count, GROUP)
    cdef Py_ssize_t following = min(count + p.ahead, p.end - first)
    cdef vec total = vsplat(0)

    for j in range(count):
        w.neighbors[j] = fixed + indices[j] * width
    for j in range(GROUP):
        w.neighbors[count + j] = w.zeros
    # The last groups prefetch what the next row starts with.
    for j in range(count, following):
        w.neighbors[padded - count + j] = fixed + indices[j] * width

    if p.reading == RATINGS:
        for j in range(count):
            targets[j], weights[j] = (values[j] - center) * gain, 1
        if p.fixed_biases != NULL:
            for j in range(count):
                targets[j] -= p.fixed_biases[indices[j]]
    elif p.reading == LOG:
        for j in range(count):
            value = values[j]
            value = LOG1P[<int>value] if 0 <= value < 1024 and value == <int>value else log1pf(value)
            targets[j], weights[j] = 1, gain * value
    else:
        for j in range(count):
            targets[j], weights[j] = 1, gain * values[j] if p.reading == LINEAR else gain
    if p.weights != NULL:
        for j in range(count):
            weights[j] *= p.weights[first + j]
    for j in range(GROUP):
        targets[count + j] = weights[count + j] = 0

    if p.weights == NULL and (p.reading == RATINGS or p.reading == BINARY):
        return count * weights[0]
    for j from 0 <= j < count by GROUP:
        total = vadd(total, vload_group(weights + j))
    return vsum(total)


cdef inline vec group_products(const float* x, const float** group, Py_ssize_t width) noexcept nogil:
    cdef vec sums[GROUP]
    cdef vec part = vload(x)
    cdef Py_ssize_t c
    cdef int i
    if width == 0:  # biases only
        return vsplat(0)
    for i in range(GROUP):
        sums[i] = vmul(part, vload(group[i]))
    for c from LANES <= c < width by LANES:
        part = vload(x + c)
        for i in range(GROUP):
            sums[i] = vfma(part, vload(group[i] + c), sums[i])
    return vfold(sums)


cdef inline void add_group(float* out, const float* gains, const float** group,
                           Py_ssize_t width) noexcept nogil:
    cdef vec spread[GROUP]
    cdef vec even, odd
    cdef Py_ssize_t c
    cdef int i
    for i in range(GROUP):
        spread[i] = vsplat(gains[i])
    for c from 0 <= c < width by LANES:
        even, odd = vmul(spread[0], vload(group[0] + c)), vmul(spread[1], vload(group[1] + c))
        for i in range(2, GROUP, 2):
            even = vfma(spread[i], vload(group[i] + c), even)
            odd = vfma(spread[i + 1], vload(group[i + 1] + c), odd)
        vstore(out + c, vadd(vload(out + c), vadd(even, odd)))


cdef inline float sweep(const Problem* p, const Workspace* w, const float* x, float* out, Py_ssize_t count,
                        Py_ssize_t width, bint targeted, bint gradient, bint backward) noexcept nogil:
    """Return Σⱼ (wⱼeⱼ² + 2 base eⱼ); with `gradient`, out += Σⱼ (wⱼeⱼ + base)(vⱼ, 1).

    Unless `targeted`, tⱼ = base = 0, which gives the data's share of xᵀAx and of −Ax.
    Sweeps take turns to go `backward`, so that each begins with what the last has left in cache.
    """
    cdef const float** neighbors = w.neighbors
    cdef const float* targets = w.targets
    cdef const float* weights = w.weights
    cdef const float* group[GROUP]
    cdef float gains[LANES]
    cdef vec base = vsplat(targeted and p.reading != RATINGS), bias = vsplat(-x[width])
    cdef vec error, gain, gain_total = vsplat(0), loss = vsplat(0)
    cdef bint cold = targeted or count * width > 8192
    cdef Py_ssize_t j, done, coming, last = round_up(count, GROUP) - GROUP
    cdef int i
    for done from 0 <= done < count by GROUP:
        j = last - done if backward else done
        coming = max(j - p.ahead, 0) if backward else j + p.ahead
        if cold:
            for i in range(GROUP):
                prefetch_row(neighbors[coming + i], width)
        for i in range(GROUP):
            group[i] = neighbors[j + i]
        error = vsub(vadd(vload_group(targets + j), bias) if targeted else bias,
                     group_products(x, group, width))
        gain = vfma(vload_group(weights + j), error, base)
        loss = vfma(vadd(gain, base) if targeted else gain, error, loss)
        if gradient:
            gain_total = vadd(gain_total, gain)
            vstore(gains, gain)
            add_group(out, gains, group, width)
    if gradient and p.size > width:
        add_scaled(out + width, out + width, vsum(gain_total), FIRST_LANE, LANES)
    return vsum(loss)
