# Sums over each row's entries, by which a fit judges whole rows.


def squared_errors(
    const int64_t[::1] offsets, const int32_t[::1] indices, const float[::1] values,
    const float[::1] weights, const float[::1] neighbor_weights, const float[:, ::1] fixed,
    const float[::1] fixed_biases, const float[:, ::1] vectors, const float[::1] biases, float center,
    float gain, float cutoff, float[:, ::1] out, int n_threads,
):
    """out[row] = Σⱼ wⱼeⱼ² as the row solver has it, and the same with each entry's own weight squared."""
    cdef Py_ssize_t row, j, column, width = fixed.shape[1], last = offsets[out.shape[0]] - 1
    cdef const float* all_weights = first_of(weights)
    cdef const float* of_neighbors = first_of(neighbor_weights)
    cdef float error, weight, square
    cdef double once, twice
    for row in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=64):
        once = twice = 0
        for j in range(offsets[row], offsets[row + 1]):
            prefetch_row(&fixed[indices[min(j + NEAR, last)], 0], width)
            column = indices[j]
            error = (values[j] - center) * gain - biases[row] - fixed_biases[column]
            error = error - dot(&vectors[row, 0], &fixed[column, 0], width)
            weight = 1 if all_weights == NULL else all_weights[j]
            square = weight * tail_weight(error, cutoff) * error * error
            if of_neighbors != NULL:
                square = square * of_neighbors[column]
            once = once + square
            twice = twice + weight * square
        out[row, 0] = once
        out[row, 1] = twice


def digest_rows(
    const int64_t[::1] offsets, const int32_t[::1] indices, const float[::1] values,
    const float[::1] rarities, uint64_t[::1] digests, float[::1] summed_rarities, float[::1] constants,
    int n_threads,
):
    """Each row's hash, its sum of the columns' `rarities`, and its value if it has only one, or else NaN."""
    cdef Py_ssize_t row, j
    cdef const uint32_t* bits = <const uint32_t*>&values[0]
    cdef uint64_t digest
    cdef uint32_t differences
    cdef float rarity
    for row in prange(digests.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=256):
        digest = differences = 0
        rarity = 0
        for j in range(offsets[row], offsets[row + 1]):
            digest = digest + scramble(<uint64_t>bits[j] << 32 | <uint32_t>indices[j])
            differences = differences | (bits[j] ^ bits[offsets[row]])
            rarity = rarity + rarities[indices[j]]
        digests[row] = digest
        summed_rarities[row] = rarity
        constants[row] = NAN if differences or offsets[row] == offsets[row + 1] else values[offsets[row]]
