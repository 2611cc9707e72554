# Stochastic gradient descent on a grid of blocks. Blocks on one diagonal share no user and no item, so
# they run side by side without locks, and the result does not depend on the number of threads.
#
# Users are cut into stripes of at most 65,536, so that an entry names its user in 16 bits. There may be
# several times more of them than item stripes.

cdef enum:
    WINDOW = 512  # entries shuffled together: few enough that their users stay in cache
    STEP_AHEAD = 12


cdef packed struct Entry:
    int32_t item
    float target
    uint16_t user


cdef struct RowState:
    float bias
    float energy  # 1 + a multiple of the squared errors met so far; the step is rate / √energy
    float bias_shrink  # λ_b over the row's weight, so that an epoch applies λ_b once
    float unused


cdef struct Descent:
    float* user_vectors
    float* item_vectors
    RowState* users
    RowState* items
    float rate, bias_rate, slowing, shrink, floor


def count_blocks(const int64_t[::1] offsets, const int32_t[::1] indices, const int64_t[::1] user_cuts,
                 const uint16_t[::1] item_stripes, int64_t[:, ::1] counts, int n_threads):
    cdef Py_ssize_t stripe, j
    for stripe in prange(counts.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        for j in range(offsets[user_cuts[stripe]], offsets[user_cuts[stripe + 1]]):
            counts[stripe, item_stripes[indices[j]]] += 1


cdef void shuffle(Entry* entries, float* weights, int64_t start, int64_t stop, uint64_t seed) noexcept nogil:
    cdef int64_t j, other
    for j in range(start, stop):
        other = j - <int64_t>((scramble(seed + j) >> 32) * ((j - start) % WINDOW + 1) >> 32)
        entries[j], entries[other] = entries[other], entries[j]
        if weights != NULL:
            weights[j], weights[other] = weights[other], weights[j]


def fill_blocks(
    const int64_t[::1] offsets, const int32_t[::1] indices, const float[::1] values,
    const float[::1] weights, const int64_t[::1] user_cuts, const uint16_t[::1] item_stripes,
    const int64_t[:, ::1] starts, int64_t[:, ::1] stops, unsigned char[::1] entry_bytes,
    float[::1] entry_weights, float center, float gain, float weight_gain, uint64_t seed, int n_threads,
):
    """Deal the entries into their blocks. `stops` arrives equal to `starts`."""
    cdef Entry* entries = <Entry*>&entry_bytes[0]
    cdef float* dealt = <float*>first_of(entry_weights)
    cdef Py_ssize_t stripe, user, j, place
    for stripe in prange(starts.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        for user in range(user_cuts[stripe], user_cuts[stripe + 1]):
            for j in range(offsets[user], offsets[user + 1]):
                place = stops[stripe, item_stripes[indices[j]]]
                stops[stripe, item_stripes[indices[j]]] = place + 1
                entries[place] = Entry(indices[j], (values[j] - center) * gain, user - user_cuts[stripe])
                if dealt != NULL:
                    dealt[place] = weights[j] * weight_gain
        for j in range(starts.shape[1]):
            shuffle(entries, dealt, starts[stripe, j], stops[stripe, j], scramble(seed))


cdef inline float kept(float step, float shrink) noexcept nogil:
    """What the penalty leaves of a parameter. However large it is, it stops at zero."""
    return max(<float>1 - step * shrink, <float>0)


cdef inline float stepped(float bias, float step, float shrink, float error) noexcept nogil:
    return kept(step, shrink) * bias + step * error


cdef inline double descend_block(Descent d, const Entry* entries, const float* weights, Py_ssize_t count,
                                 Py_ssize_t width) noexcept nogil:
    """Take a step on each entry, and return the sum of the squared errors met."""
    cdef Py_ssize_t j, c
    cdef const Entry* coming
    cdef RowState* user
    cdef RowState* item
    cdef float* u
    cdef float* v
    cdef float error, weight, squared, damping, user_step, item_step
    cdef vec old_u, old_v, keep_u, keep_v, move_u, move_v, floor = vsplat(d.floor)
    cdef double total = 0
    for j in range(count):
        coming = entries + min(j + STEP_AHEAD, count - 1)
        prefetch_row(d.user_vectors + coming.user * width, width)
        prefetch_row(d.item_vectors + coming.item * width, width)
        prefetch(d.users + coming.user)
        prefetch(d.items + coming.item)

        user, item = d.users + entries[j].user, d.items + entries[j].item
        u, v = d.user_vectors + entries[j].user * width, d.item_vectors + entries[j].item * width
        error = entries[j].target - user.bias - item.bias - dot(u, v, width)
        weight = 1 if weights == NULL else weights[j]
        squared = weight * error * error
        total += squared
        user.energy += d.slowing * squared
        item.energy += d.slowing * squared
        user_step, item_step = weight / sqrtf(user.energy), weight / sqrtf(item.energy)
        if weight > 1:  # Damped, so that a heavy entry cannot overshoot.
            damping = 1 / (1 + (1 - 1 / weight) * d.rate * (user_step + item_step))
            user_step, item_step = damping * user_step, damping * item_step

        user.bias = stepped(user.bias, d.bias_rate * user_step, user.bias_shrink, error)
        item.bias = stepped(item.bias, d.bias_rate * item_step, item.bias_shrink, error)
        user_step, item_step = d.rate * user_step, d.rate * item_step
        keep_u, move_u = vsplat(kept(user_step, d.shrink)), vsplat(user_step * error)
        keep_v, move_v = vsplat(kept(item_step, d.shrink)), vsplat(item_step * error)
        for c from 0 <= c < width by LANES:
            old_u, old_v = vload(u + c), vload(v + c)
            vstore(u + c, vmax(floor, vfma(move_u, old_v, vmul(keep_u, old_u))))
            vstore(v + c, vmax(floor, vfma(move_v, old_u, vmul(keep_v, old_v))))
    return total


cdef double descend_any_block(Descent d, int64_t first_user, const Entry* entries, const float* weights,
                              Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    d.user_vectors += first_user * width
    d.users += first_user
    if weights == NULL and width == 32:
        return descend_block(d, entries, NULL, count, 32)
    if weights == NULL and width == 64:
        return descend_block(d, entries, NULL, count, 64)
    return descend_block(d, entries, weights, count, width)


def descend_diagonal(
    const unsigned char[::1] entry_bytes, const float[::1] entry_weights, const int64_t[::1] user_cuts,
    const int64_t[:, ::1] starts, const int64_t[:, ::1] stops, const int64_t[::1] user_stripes,
    float[:, ::1] user_vectors, float[:, ::1] item_vectors, float[:, ::1] user_states,
    float[:, ::1] item_states, double[::1] errors, *, float rate, float bias_rate, float slowing,
    float shrink, bint nonnegative, int n_threads,
):
    """Run the block (user_stripes[g], g) for every item stripe g, and add its squared error to errors[g]."""
    cdef const Entry* entries = <const Entry*>&entry_bytes[0]
    cdef const float* weights = first_of(entry_weights)
    cdef Descent d = Descent(
        &user_vectors[0, 0], &item_vectors[0, 0], <RowState*>&user_states[0, 0],
        <RowState*>&item_states[0, 0], rate, bias_rate, slowing, shrink, 0 if nonnegative else -INFINITY,
    )
    cdef Py_ssize_t g, stripe, start
    for g in prange(starts.shape[1], nogil=True, num_threads=n_threads, schedule="dynamic"):
        stripe = user_stripes[g]
        start = starts[stripe, g]
        errors[g] += descend_any_block(
            d, user_cuts[stripe], entries + start, shifted(weights, start),
            stops[stripe, g] - start, user_vectors.shape[1],
        )
