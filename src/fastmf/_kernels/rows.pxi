# The row solver.
#
# Conjugate gradients do the work, from the row's previous x. The exact solver is the same loop with
# the Cholesky factor as its preconditioner, so a second step is iterative refinement.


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
    cdef Py_ssize_t ahead = FAR if fixed.shape[0] * width > 2**23 and width <= 64 else NEAR
    cdef Problem p = Problem(
        &offsets[0], &indices[0], &values[0], first_of(weights), offsets[n_rows], &fixed[0, 0],
        first_of(fixed_biases), width, width + LINE, width + (biases is not None), ahead, reading, method,
        steps, center, gain, tolerance, overshoot, &diagonal[0], first_of(moments), first_of(coupling),
        as_table(extra_diagonal), as_table(pull),
    )
    cdef Workspace w
    cdef int batch = 1 + 2048 * n_rows // (offsets[n_rows] - offsets[0] + 16 * n_rows + 1)
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=batch):
        w = carve(&scratch[threadid(), 0], scratch.shape[1], p.span, method)
        objectives[row] = solve_any_row(&p, &w, row, &vectors[row, 0],
                                        &biases[row] if p.size > width else NULL)
