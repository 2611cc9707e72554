# Vectors in half precision, which cost half as much to gather, and loops that read either kind.

HALF_BYTES = sizeof(half)


def halve(const float[:, ::1] vectors, const float[::1] gains, unsigned char[::1] out,
          float[:, ::1] largest, int n_threads):
    """out = vectors × gains, rounded. Each thread keeps the `largest` magnitudes that it met, by column."""
    cdef Py_ssize_t row, c, width = vectors.shape[1]
    cdef half* halves = <half*>&out[0]
    cdef float* most
    cdef vec part
    for row in prange(vectors.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        most = &largest[threadid(), 0]
        for c from 0 <= c < width by LANES:
            part = vload(&vectors[row, c])
            vstore(most + c, vmax(vload(most + c), vabs(part)))
            vstore_half(halves + row * width + c, vmul(part, vload(&gains[c])))


cdef inline Py_ssize_t vector_bytes(Py_ssize_t width, bint halved) noexcept nogil:
    return width * (sizeof(half) if halved else sizeof(float))


cdef inline vec part_at(const void* vector, Py_ssize_t c, bint halved) noexcept nogil:
    if halved:
        return vload_half(<const half*>vector + c)
    return vload(<const float*>vector + c)


cdef inline void prefetch_group(const void** group, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t at
    cdef int i
    for at from 0 <= at < n_bytes by 4 * LINE:
        for i in range(GROUP):
            prefetch(<const char*>group[i] + at)


cdef inline vec group_products(const float* x, const void** group, Py_ssize_t width,
                               bint halved) noexcept nogil:
    cdef vec sums[GROUP]
    cdef vec part = vload(x)
    cdef Py_ssize_t c
    cdef int i
    if width == 0:  # biases only
        return vsplat(0)
    for i in range(GROUP):
        sums[i] = vmul(part, part_at(group[i], 0, halved))
    for c from LANES <= c < width by LANES:
        part = vload(x + c)
        for i in range(GROUP):
            sums[i] = vfma(part, part_at(group[i], c, halved), sums[i])
    return vfold(sums)


cdef inline void add_group(float* out, const float* gains, const void** vectors, Py_ssize_t width,
                           bint halved) noexcept nogil:
    cdef const void* group[GROUP]
    cdef vec spread[GROUP]
    cdef vec even, odd
    cdef Py_ssize_t c
    cdef int i
    for i in range(GROUP):
        group[i], spread[i] = vectors[i], vsplat(gains[i])
    for c from 0 <= c < width by LANES:
        even = vmul(spread[0], part_at(group[0], c, halved))
        odd = vmul(spread[1], part_at(group[1], c, halved))
        for i in range(2, GROUP, 2):
            even = vfma(spread[i], part_at(group[i], c, halved), even)
            odd = vfma(spread[i + 1], part_at(group[i + 1], c, halved), odd)
        vstore(out + c, vadd(vload(out + c), vadd(even, odd)))
