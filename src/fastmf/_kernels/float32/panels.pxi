# Vectors rounded to bytes, with a bound on what the rounding does to a product.
#
# With q = q̂ + δ and v = v̂ + ε, q·v − q̂·v̂ = q·ε + δ·v̂. By Cauchy-Schwarz, twice, that is at most
#
#     √(|q|² + |δ|² / κ²) × √(|ε|² + κ²|v̂|²)
#
# for any κ. Each factor belongs to one vector, and is called its radius.

cdef enum:
    PANEL = TILE_VECS * LANES  # candidates that are scored together
    CANDIDATE_LEVELS = 127

PANEL_WIDTH = PANEL
PANEL_HEAD = sizeof(Panel) // (4 * PANEL)

cdef double KAPPA = 1.0 / 100  # The bound is tightest if it is the usual relative error.
cdef double SLACK = 2e-4  # of a vector's length, for the rounding of floats
cdef float WHOLE = 12582912  # Adding 1.5 × 2²³ rounds a float to a whole number.


cdef struct Panel:  # followed by a row of PANEL words for every four dimensions
    float biases[PANEL]
    float lengths[PANEL]
    float steps[PANEL]
    float radii[PANEL]
    int32_t starts[PANEL]  # These cancel the QUERY_LEVELS that keep the queries' bytes positive.


cdef struct Rounded:  # vector ≈ step × bytes
    double step, length, error, total  # The total is the bytes' sum.


cdef inline vec unpadded_part(const float* vector, Py_ssize_t c, Py_ssize_t rank) noexcept nogil:
    return vload(vector + c) if c + LANES <= rank else vload_first(vector + c, rank - c)


cdef Rounded round_to_bytes(const float* vector, Py_ssize_t rank, int levels, int offset, int32_t* out,
                            Py_ssize_t stride) noexcept nogil:
    """Write whole numbers within ±levels, plus `offset`, four to a word, the words `stride` apart."""
    cdef float lanes[LANES]
    cdef int8_t packed[LANES]
    cdef vec part, whole, miss
    cdef vec largest = vsplat(1e-30), squares = vsplat(0), misses = vsplat(0), total = vsplat(0)
    cdef Py_ssize_t c, i
    cdef float step = 0
    for c from 0 <= c < rank by LANES:
        largest = vmax(largest, vabs(unpadded_part(vector, c, rank)))
    vstore(lanes, largest)
    for i in range(LANES):
        step = max(step, lanes[i])
    step /= levels
    for c from 0 <= c < rank by LANES:
        part = vdiv(unpadded_part(vector, c, rank), vsplat(step))
        whole = vsub(vadd(part, vsplat(WHOLE)), vsplat(WHOLE))
        miss = vsub(part, whole)
        squares, misses, total = vfma(part, part, squares), vfma(miss, miss, misses), vadd(total, whole)
        vstore(lanes, whole)
        for i in range(LANES):
            packed[i] = <int>lanes[i] + offset
        for i from 0 <= i < min(<Py_ssize_t>LANES, rank - c) by 4:
            memcpy(out + (c + i) // 4 * stride, packed + i, 4)
    cdef double length = step * sqrt(vsum(squares))
    return Rounded(step, (1 + SLACK) * length, step * sqrt(vsum(misses)) + SLACK * length, vsum(total))


def fill_panels(const float[:, :] vectors, const float[::1] biases, const int32_t[::1] labels,
                float[:, :, ::1] panels, int n_threads):
    """Write candidate labels[j] into column j of the zeroed panels; a label of -1 is padding."""
    cdef Py_ssize_t j, lane
    cdef Panel* panel
    cdef Rounded rounded
    for j in prange(labels.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        if labels[j] >= 0:
            panel, lane = <Panel*>&panels[j // PANEL, 0, 0], j % PANEL
            rounded = round_to_bytes(&vectors[labels[j], 0], vectors.shape[1], CANDIDATE_LEVELS, 0,
                                     <int32_t*>(panel + 1) + lane, PANEL)
            panel.biases[lane] = biases[labels[j]]
            panel.lengths[lane] = rounded.length
            panel.steps[lane] = rounded.step
            panel.radii[lane] = hypot(rounded.error, KAPPA * (rounded.length + rounded.error))
            panel.starts[lane] = -QUERY_LEVELS * <int32_t>rounded.total
