# One row's normal matrix written out: building it, Cholesky, and non-negative coordinate descent.
# Its rows are `span` floats apart, and `size` rows and columns are in use.

cdef float RAMP[2 * LINE]  # zeros, then ones: a window on it masks the start of a vec
RAMP[:] = [0] * LINE + [1] * LINE

# Added to the diagonal, relatively, so that a singular matrix still has a factor in float32.
cdef float JITTER = 4e-6


cdef void add_outer_products(float* gram, Py_ssize_t size, Py_ssize_t span, const float** vectors,
                             const float* weights, Py_ssize_t count, Py_ssize_t width,
                             float* strip) noexcept nogil:
    """The upper triangle gains Σⱼ wⱼ (vⱼ, 1)(vⱼ, 1)ᵀ; the 1 only if size > width."""
    cdef Py_ssize_t first, rows, j, c, columns = round_up(size, LANES)
    cdef float root
    for first from 0 <= first < count by STRIP:
        rows = min(<Py_ssize_t>STRIP, count - first)
        for j in range(rows):
            root = sqrtf(weights[first + j])
            prefetch_row(vectors[min(first + j + 16, count - 1)], width)
            for c from 0 <= c < width by LANES:
                vstore(strip + j * span + c, vmul(vsplat(root), vload(vectors[first + j] + c)))
            strip[j * span + width] = root
        product(Product(strip, 1, span, strip, span, rows, 1, True), gram, span, size, columns, True)


cdef void factorize(float* gram, float* inverse_pivots, Py_ssize_t size, Py_ssize_t span,
                    float typical) noexcept nogil:
    """gram = RᵀR. R replaces the upper triangle, except that its diagonal goes to `inverse_pivots`.

    The jitter is even below the `typical` diagonal entry, so a singular system gets a short solution.
    """
    cdef Py_ssize_t block, stop, start, i, above, c, columns = round_up(size, LANES)
    cdef float* row
    cdef float* corner
    cdef float floor
    cdef vec total, scale
    for i in range(size):
        inverse_pivots[i] = JITTER * max(gram[i * span + i], typical)
    for block from 0 <= block < size by TILE_ROWS:
        stop, start = min(block + TILE_ROWS, size), block // LANES * LANES
        corner = gram + block * span + start
        product(Product(gram + block, 1, span, gram + start, span, block, -1, True),
                corner, span, stop - block, columns - start, False)
        for i in range(block, stop):
            row, start, floor = gram + i * span, i // LANES * LANES, inverse_pivots[i]
            for c from start <= c < columns by LANES:
                total = vsplat(0)
                for above in range(block, i):
                    total = vfma(vsplat(gram[above * span + i]), vload(gram + above * span + c), total)
                vstore(row + c, vsub(vload(row + c), total))
            inverse_pivots[i] = 1 / sqrtf(max(row[i], 0) + floor) if floor > 0 else 0
            # Where rounding has outgrown the jitter, keep it out of later rows.
            scale = vsplat(inverse_pivots[i] if row[i] > -floor / 4 else 0)
            vstore(row + start, vmul(vload(row + start), vload(&RAMP[LINE - 1 - (i - start)])))
            for c from start <= c < columns by LANES:
                vstore(row + c, vmul(scale, vload(row + c)))


cdef void substitute(const float* factor, const float* inverse_pivots, float* x, Py_ssize_t size,
                     Py_ssize_t span) noexcept nogil:
    """x ← (RᵀR)⁻¹ x"""
    cdef Py_ssize_t i, start, columns = round_up(size, LANES)
    cdef float solved
    for i in range(size):
        start = i // LANES * LANES
        solved = x[i] * inverse_pivots[i]
        add_scaled(x + start, x + start, -solved, factor + i * span + start, columns - start)
    for i in reversed(range(size)):
        start = i // LANES * LANES
        x[i] = inverse_pivots[i] * (
            inverse_pivots[i] * x[i] - dot(factor + i * span + start, x + start, columns - start)
        )


cdef float descend(float* gram, float* inverse_diagonal, float* x, float* residual, Py_ssize_t size,
                   Py_ssize_t span, Py_ssize_t width, int sweeps, float tolerance) noexcept nogil:
    """Minimize over x[:width] ≥ 0, a coordinate at a time, and return the fall of the objective."""
    cdef Py_ssize_t i, k, columns = round_up(size, LANES)
    cdef float step, fall, total = 0
    for i in range(size):
        inverse_diagonal[i] = 1 / gram[i * span + i] if gram[i * span + i] > 1e-30 else 0
        for k in range(i):
            gram[i * span + k] = gram[k * span + i]
    for _ in range(sweeps):
        fall = 0
        for i in range(size):
            step = residual[i] * inverse_diagonal[i]
            if i < width:
                step = max(step, -x[i])
            if step != 0:
                fall += step * (2 * residual[i] - step * gram[i * span + i])
                x[i] += step
                add_scaled(residual, residual, -step, gram + i * span, columns)
        total += fall
        if fall <= tolerance * total:
            break
    return total
