# The gradient of a softmax loss over lists, for a network of one hidden layer. On one thread.
#
# A place's score is s = v·h, with h = max(floors, xW) and x its standardized features followed by a 1.
# It stands for m candidates. With H the hits, a list's loss is
#
#     −|H|^−½ Σ over H of (s − log Σ m exp s),    so    ∂loss/∂s = (|H| m exp s / Σ m exp s − hit) / √|H|.


cdef void score_errors(float* scores, const unsigned char* hits, const float* multiplicities,
                       const float* fixed, Py_ssize_t length) noexcept nogil:
    """Replace a list's scores by ∂loss/∂s. A `fixed` score that is not NaN is used instead, and has none."""
    cdef Py_ssize_t place
    cdef float highest = -INFINITY, total = 0, n_hits = 0, error
    for place in range(length):
        if fixed[place] == fixed[place]:
            scores[place] = fixed[place]
        if multiplicities[place] == 0:
            scores[place] = -INFINITY
        highest = max(highest, scores[place])
        n_hits += hits[place]
    for place in range(length):
        scores[place] = multiplicities[place] * expf(max(scores[place] - highest, <float>-30))
        total += scores[place]
    for place in range(length):
        error = (n_hits * scores[place] / total - hits[place]) / sqrtf(n_hits)
        scores[place] = 0 if fixed[place] == fixed[place] else error


def add_list_gradients(
    const int64_t[::1] lists, const float[:, :, ::1] features, const unsigned char[:, ::1] hits,
    const float[:, ::1] multiplicities, const float[:, ::1] fixed, const float[::1] mean,
    const float[::1] scale, const float[::1] floors, const float[:, ::1] weights, float[:, ::1] gradient,
    float[:, ::1] inputs, float[:, ::1] hidden, float[::1] errors,
):
    """Add these lists' to `gradient`. Like `weights` it has the rows of W and then v, in whole lines.

    The scratch has a row for each place: `inputs` of ones, as wide as x, and `hidden` as wide as W.
    """
    cdef Py_ssize_t length = features.shape[1], n_features = features.shape[2], depth = n_features + 1
    cdef Py_ssize_t width = weights.shape[1], at, chosen, place, c
    cdef const float* v = &weights[depth, 0]
    cdef const float* floor = &floors[0]
    cdef const float* upcoming
    cdef float* h
    cdef float error
    with nogil:
        for at in range(lists.shape[0]):
            chosen = lists[at]
            upcoming = &features[lists[min(at + 1, lists.shape[0] - 1)], 0, 0]
            prefetch_row(upcoming, length * n_features)
            for place in range(length):
                for c in range(n_features):
                    inputs[place, c] = (features[chosen, place, c] - mean[c]) * scale[c]
            product(Product(&inputs[0, 0], depth, 1, &weights[0, 0], width, depth, 1, False),
                    &hidden[0, 0], width, length, width, False)
            for place in range(length):
                h = &hidden[place, 0]
                for c from 0 <= c < width by LANES:
                    vstore(h + c, vmax(vload(h + c), vload(floor + c)))
                errors[place] = dot(h, v, width)
            score_errors(&errors[0], &hits[chosen, 0], &multiplicities[chosen, 0], &fixed[chosen, 0], length)

            for place in range(length):
                h, error = &hidden[place, 0], errors[place]
                add_scaled(&gradient[depth, 0], &gradient[depth, 0], error, h, width)
                for c in range(width):  # h becomes ∂loss/∂(xW).
                    h[c] = error * v[c] * (h[c] > floor[c])
            product(Product(&inputs[0, 0], 1, depth, &hidden[0, 0], width, length, 1, True),
                    &gradient[0, 0], width, depth, width, False)
