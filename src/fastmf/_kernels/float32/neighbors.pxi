# A sparse matrix times a dense one.


cdef void add_row_neighbors(const int32_t* indices, const float* weights, Py_ssize_t count,
                            Py_ssize_t following, const float* fixed, float* out,
                            Py_ssize_t width) noexcept nogil:
    cdef const void* group[GROUP]
    cdef float gains[GROUP]
    cdef Py_ssize_t j, i
    for j from 0 <= j < count - GROUP + 1 by GROUP:
        for i in range(GROUP):
            prefetch_row(fixed + indices[min(j + i + FAR, following - 1)] * width, width)
            group[i], gains[i] = fixed + indices[j + i] * width, 1 if weights == NULL else weights[j + i]
        add_group(out, gains, group, width, False)
    for j in range(count // GROUP * GROUP, count):
        prefetch_row(fixed + indices[min(j + FAR, following - 1)] * width, width)
        add_scaled(out, out, 1 if weights == NULL else weights[j], fixed + indices[j] * width, width)


def add_neighbors(const int64_t[::1] offsets, const int32_t[::1] indices, const float[::1] weights,
                  const float[:, ::1] fixed, float[:, ::1] out, int n_threads):
    """out[row] += Σⱼ wⱼ vⱼ"""
    cdef Py_ssize_t row, n_rows = out.shape[0]
    cdef const float* all_weights = first_of(weights)
    cdef int batch = 1 + 8192 * n_rows // (offsets[n_rows] - offsets[0] + 4 * n_rows + 1)
    for row in prange(n_rows, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=batch):
        add_row_neighbors(
            &indices[offsets[row]], shifted(all_weights, offsets[row]),
            offsets[row + 1] - offsets[row], offsets[n_rows] - offsets[row], &fixed[0, 0], &out[row, 0],
            fixed.shape[1],
        )
