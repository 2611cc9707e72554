# The row solver. With the other side's vectors vⱼ fixed, each row's x = (vector, bias) minimizes
#
#     Σⱼ [wⱼ eⱼ² + base (2eⱼ − 1)] + xᵀ(diag(d) + coupling) x − 2 pullᵀx,    eⱼ = tⱼ − x·(vⱼ, 1).
#
# Ratings have base = 0 and tⱼ the rating less the neighbour's bias. Implicit data has base = tⱼ = 1,
# wⱼ the confidence less 1, and VᵀV in d or the coupling, which makes the sum run over all pairs.
#
# Conjugate gradients do the work, from the row's previous x. The exact solver is the same loop with
# the Cholesky factor as its preconditioner, so a second step is iterative refinement.

cdef enum:
    RATINGS, LINEAR, LOG, BINARY  # how a stored value becomes tⱼ and wⱼ

cdef enum:
    DIAGONAL, CHOLESKY, NONNEGATIVE  # methods

cdef enum:
    AHEAD = 16  # neighbours between a prefetch and its use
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
    Py_ssize_t width, span, size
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
    return VECTORS * span + matrix_floats(span, method) + 4 * round_up(longest + GROUP + AHEAD, LINE)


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
    cdef Py_ssize_t following = min(count + AHEAD, p.end - first)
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
        coming = max(j - AHEAD, 0) if backward else j + AHEAD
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


cdef inline void negated_penalty(const Problem* p, const Workspace* w, const float* x, float* out,
                                 Py_ssize_t width) noexcept nogil:
    """out = −(diag(d) + coupling) x"""
    cdef Py_ssize_t c
    for c from 0 <= c < width + LANES by LANES:
        vstore(out + c, vsub(vsplat(0), vmul(vload(w.diagonal + c), vload(x + c))))
    if p.coupling != NULL:
        add_combination(out, x, p.coupling, width, width, -1)


cdef inline void add_row_of(float* out, Table table, Py_ssize_t row, Py_ssize_t span) noexcept nogil:
    if table.count:
        add_combination(out, table.coefficients + row * table.count, table.basis, table.count, span, 1)


cdef float build_gram(const Problem* p, const Workspace* w, Py_ssize_t count) noexcept nogil:
    """Return the mean of the diagonal, without the penalty."""
    cdef Py_ssize_t i
    cdef float* row
    cdef float trace = 0
    memset(w.gram, 0, p.size * p.span * sizeof(float))
    add_outer_products(w.gram, p.size, p.span, w.neighbors, w.weights, count, p.width, w.strip)
    for i in range(p.size):
        row = w.gram + i * p.span
        trace += row[i]
        if p.coupling != NULL and i < p.width:
            add_scaled(row, row, 1, p.coupling + i * p.width, p.width)
        row[i] += w.diagonal[i]
    return trace / p.size


cdef inline float precondition(const Problem* p, const Workspace* w, Py_ssize_t length) noexcept nogil:
    """z = M⁻¹r; return r·z."""
    cdef Py_ssize_t c
    if p.method == CHOLESKY:
        copy(w.preconditioned, w.residual, length)
        substitute(w.gram, w.inverse, w.preconditioned, p.size, p.span)
    else:
        for c from 0 <= c < length by LANES:
            vstore(w.preconditioned + c, vmul(vload(w.inverse + c), vload(w.residual + c)))
    return dot(w.residual, w.preconditioned, length)


cdef inline float conjugate_gradients(const Problem* p, const Workspace* w, Py_ssize_t count,
                                      Py_ssize_t width, float negligible) noexcept nogil:
    """Improve w.x, given its residual, and return the fall of the objective."""
    cdef Py_ssize_t length = width + LANES
    cdef float curvature, alpha, previous, fall = 0
    cdef float remaining = precondition(p, w, length)
    cdef float enough = max(p.tolerance * remaining, negligible)
    cdef int step
    copy(w.direction, w.preconditioned, length)
    for step in range(1, p.steps + 1):
        if not remaining > enough:
            break
        negated_penalty(p, w, w.direction, w.image, width)
        curvature = -dot(w.direction, w.image, length)
        if step < p.steps:
            curvature += sweep(p, w, w.direction, w.image, count, width, False, True, step % 2)
        else:  # Nobody will read the last residual.
            curvature += sweep(p, w, w.direction, w.image, count, width, False, False, step % 2)
        # Along a direction that the data does not see, a step would only magnify rounding.
        if not curvature > (0.1 if p.method == CHOLESKY else 1e-6) * remaining:
            break
        alpha = remaining / curvature
        add_scaled(w.x, w.x, alpha, w.direction, length)
        fall += alpha * remaining
        if step < p.steps:
            add_scaled(w.residual, w.residual, alpha, w.image, length)
            previous, remaining = remaining, precondition(p, w, length)
            add_scaled(w.direction, w.preconditioned, remaining / previous, w.direction, length)
    return fall


cdef inline float solve_row(const Problem* p, const Workspace* w, Py_ssize_t row, float* vector,
                            float* bias, Py_ssize_t width) noexcept nogil:
    """Update one row and return its objective, from before any overshoot."""
    cdef Py_ssize_t c, length = width + LANES, count = p.offsets[row + 1] - p.offsets[row]
    cdef float objective, weight = stage(p, w, p.offsets[row], count, width)
    cdef float negligible = 1e-15 * weight + 1e-30
    cdef vec share
    cdef bint blank = count == 0 and p.pull.count == 0
    copy(w.x, w.zeros if blank else vector, width)
    vstore(w.x + width, vmul(vsplat(0 if blank or bias == NULL else bias[0]), vload(FIRST_LANE)))
    copy(w.start, w.x, length)
    copy(w.diagonal, p.diagonal, length)
    add_row_of(w.diagonal, p.extra_diagonal, row, p.span)

    negated_penalty(p, w, w.x, w.residual, width)
    objective = -dot(w.x, w.residual, length)
    if p.pull.count:
        copy(w.image, w.zeros, p.span)
        add_row_of(w.image, p.pull, row, p.span)
        objective -= 2 * dot(w.x, w.image, length)
        add_scaled(w.residual, w.residual, 1, w.image, length)
    objective += sweep(p, w, w.x, w.residual, count, width, True, True, False)
    objective -= count * (p.reading != RATINGS)

    if p.method == DIAGONAL:
        for c from 0 <= c < length by LANES:
            vstore(w.inverse + c, vdiv(vsplat(1), vfma(vsplat(weight), vload(p.moments + c),
                                                       vmax(vload(w.diagonal + c), vsplat(1e-12)))))
    elif p.method == CHOLESKY:
        factorize(w.gram, w.inverse, p.size, p.span, build_gram(p, w, count))
    if p.method == NONNEGATIVE:
        build_gram(p, w, count)
        objective -= descend(w.gram, w.inverse, w.x, w.residual, p.size, p.span, width, p.steps, p.tolerance)
    else:
        objective -= conjugate_gradients(p, w, count, width, negligible)

    if p.overshoot:  # on each coordinate, by the share that the row's entries have in it
        for c from 0 <= c < length by LANES:
            share = vmul(vmul(vsplat(p.overshoot * weight), vload(p.moments + c)), vload(w.inverse + c))
            vstore(w.x + c, vfma(share, vsub(vload(w.x + c), vload(w.start + c)), vload(w.x + c)))
    copy(vector, w.x, width)
    if bias != NULL:
        bias[0] = w.x[width]
    return objective


cdef float solve_any_row(const Problem* p, const Workspace* w, Py_ssize_t row, float* vector,
                         float* bias) noexcept nogil:
    # The common widths get loops of known length.
    if p.width == 16:
        return solve_row(p, w, row, vector, bias, 16)
    if p.width == 32:
        return solve_row(p, w, row, vector, bias, 32)
    if p.width == 64:
        return solve_row(p, w, row, vector, bias, 64)
    if p.width == 128:
        return solve_row(p, w, row, vector, bias, 128)
    return solve_row(p, w, row, vector, bias, p.width)


cdef Table as_table(pair):
    cdef const float[:, ::1] coefficients, basis
    if pair is None:
        return Table(NULL, NULL, 0)
    coefficients, basis = pair
    return Table(&coefficients[0, 0], &basis[0, 0], basis.shape[0])


def solve_rows(
    const int64_t[::1] offsets, const int32_t[::1] indices, const float[::1] values,
    const float[::1] weights, const float[:, ::1] fixed, const float[::1] fixed_biases,
    float[:, ::1] vectors, float[::1] biases, float[::1] objectives, *, int reading, float center,
    float gain, const float[::1] diagonal, const float[::1] moments, const float[::1] coupling,
    extra_diagonal, pull, int method, int steps, float tolerance, float overshoot,
    float[:, ::1] scratch, int n_threads,
):
    """Improve `vectors` and `biases` in place, and write each row's objective.

    `diagonal`, `moments` and the bases of the two (coefficients, basis) pairs have LINE more columns
    than the vectors; the first of them belongs to the bias. `moments` is a typical (vⱼ, 1)².
    """
    cdef Py_ssize_t row, n_rows = vectors.shape[0], width = fixed.shape[1]
    cdef Problem p = Problem(
        &offsets[0], &indices[0], &values[0], first_of(weights), offsets[n_rows], &fixed[0, 0],
        first_of(fixed_biases), width, width + LINE, width + (biases is not None), reading, method, steps,
        center, gain, tolerance, overshoot, &diagonal[0], first_of(moments), first_of(coupling),
        as_table(extra_diagonal), as_table(pull),
    )
    cdef Workspace w
    cdef int batch = 1 + 2048 * n_rows // (offsets[n_rows] - offsets[0] + 16 * n_rows + 1)
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=batch):
        w = carve(&scratch[threadid(), 0], scratch.shape[1], p.span, method)
        objectives[row] = solve_any_row(&p, &w, row, &vectors[row, 0],
                                        &biases[row] if p.size > width else NULL)


cdef void add_row_neighbors(const int32_t* indices, const float* weights, Py_ssize_t count,
                            Py_ssize_t following, const float* fixed, float* out,
                            Py_ssize_t width) noexcept nogil:
    cdef const float* group[GROUP]
    cdef float gains[GROUP]
    cdef Py_ssize_t j, i
    for j from 0 <= j < count - GROUP + 1 by GROUP:
        for i in range(GROUP):
            prefetch_row(fixed + indices[min(j + i + 2 * AHEAD, following - 1)] * width, width)
            group[i], gains[i] = fixed + indices[j + i] * width, 1 if weights == NULL else weights[j + i]
        add_group(out, gains, group, width)
    for j in range(count // GROUP * GROUP, count):
        prefetch_row(fixed + indices[min(j + 2 * AHEAD, following - 1)] * width, width)
        add_scaled(out, out, 1 if weights == NULL else weights[j], fixed + indices[j] * width, width)


def add_neighbors(const int64_t[::1] offsets, const int32_t[::1] indices, const float[::1] weights,
                  const float[:, ::1] fixed, float[:, ::1] out, int n_threads):
    """out[row] += Σⱼ wⱼ vⱼ: a sparse matrix times a dense one."""
    cdef Py_ssize_t row, n_rows = out.shape[0]
    cdef const float* all_weights = first_of(weights)
    cdef int batch = 1 + 8192 * n_rows // (offsets[n_rows] - offsets[0] + 4 * n_rows + 1)
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=batch):
        add_row_neighbors(
            &indices[offsets[row]], shifted(all_weights, offsets[row]),
            offsets[row + 1] - offsets[row], offsets[n_rows] - offsets[row], &fixed[0, 0], &out[row, 0],
            fixed.shape[1],
        )
