# Stochastic gradient descent on a grid of blocks. Blocks on one diagonal share no user and no item, so
# they run side by side without locks, and the result does not depend on the number of threads.
#
# Users are cut into stripes of at most 65,536, so that an entry names its user in 16 bits. There may be
# several times more of them than item stripes.

cdef enum:
    WINDOW = 512  # entries shuffled together: few enough that their users stay in cache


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
    float rate, bias_share, slowing, shrink, floor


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


cdef struct Steps:  # for one side, per entry of a group
    float keep[LANES]
    float move[LANES]
    float keep_bias[LANES]
    float move_bias[LANES]


cdef inline void plan_steps(Steps* out, const Descent* d, const float* energies, const float* bias_shrinks,
                            vec errors, vec weights, bint weighted) noexcept nogil:
    """A parameter becomes keep × itself + move × its partner. No penalty takes it past zero."""
    cdef vec one = vsplat(1), zero = vsplat(0)
    cdef vec energy = vfma(vmul(vsplat(d.slowing), weights), vmul(errors, errors), vload_group(energies))
    cdef vec step = vdiv(vsplat(d.rate), vsqrt(vmax(energy, one)))
    if weighted:  # Damped, so that a heavy entry cannot overshoot.
        step = vdiv(vmul(step, weights), vfma(vmax(vsub(weights, one), zero), vmul(vsplat(GROUP), step), one))
    vstore(out.keep, vmax(vfma(step, vsplat(-d.shrink), one), zero))
    vstore(out.move, vmul(step, errors))
    step = vmul(step, vsplat(d.bias_share))
    vstore(out.keep_bias, vmax(vsub(one, vmul(step, vload_group(bias_shrinks))), zero))
    vstore(out.move_bias, vmul(step, errors))


cdef inline float descend_group(const Descent* d, const Entry* entries, const float* weights, int count,
                                Py_ssize_t width) noexcept nogil:
    """Step on up to GROUP entries and return their squared error.

    All the errors are found before any step is taken, so that the long chains of arithmetic overlap.
    """
    cdef vec products[GROUP]
    cdef float* user_rows[GROUP]
    cdef float* item_rows[GROUP]
    cdef float gathered[6][GROUP]
    cdef float squares[LANES]
    cdef Steps user_steps, item_steps
    cdef vec errors, weight, old_u, old_v, floor = vsplat(d.floor)
    cdef const Entry* entry
    cdef RowState* user
    cdef RowState* item
    cdef float* u
    cdef float* v
    cdef Py_ssize_t c
    cdef int i
    for i in range(GROUP):
        entry = entries + min(i, count - 1)
        user_rows[i], item_rows[i] = d.user_vectors + entry.user * width, d.item_vectors + entry.item * width
        products[i] = vmul(vload(user_rows[i]), vload(item_rows[i]))
        user, item = d.users + entry.user, d.items + entry.item
        gathered[0][i] = entry.target - user.bias - item.bias
        gathered[1][i] = 0 if i >= count else 1 if weights == NULL else weights[i]
        gathered[2][i], gathered[3][i] = user.energy, user.bias_shrink
        gathered[4][i], gathered[5][i] = item.energy, item.bias_shrink
    for c from LANES <= c < width by LANES:
        for i in range(GROUP):
            products[i] = vfma(vload(user_rows[i] + c), vload(item_rows[i] + c), products[i])
    errors, weight = vsub(vload_group(gathered[0]), vfold(products)), vload_group(gathered[1])
    plan_steps(&user_steps, d, gathered[2], gathered[3], errors, weight, weights != NULL)
    plan_steps(&item_steps, d, gathered[4], gathered[5], errors, weight, weights != NULL)
    errors = vmul(weight, vmul(errors, errors))
    vstore(squares, vmul(vsplat(d.slowing), errors))

    for i in range(count):
        user, item = d.users + entries[i].user, d.items + entries[i].item
        user.energy += squares[i]
        item.energy += squares[i]
        user.bias = user_steps.keep_bias[i] * user.bias + user_steps.move_bias[i]
        item.bias = item_steps.keep_bias[i] * item.bias + item_steps.move_bias[i]
        u, v = user_rows[i], item_rows[i]
        for c from 0 <= c < width by LANES:
            old_u, old_v = vload(u + c), vload(v + c)
            vstore(u + c, vmax(floor, blend(user_steps.keep[i], old_u, user_steps.move[i], old_v)))
            vstore(v + c, vmax(floor, blend(item_steps.keep[i], old_v, item_steps.move[i], old_u)))
    return vsum(errors)


cdef inline vec blend(float keep, vec own, float move, vec partner) noexcept nogil:
    return vfma(vsplat(move), partner, vmul(vsplat(keep), own))


cdef inline double descend_block(Descent d, const Entry* entries, const float* weights, Py_ssize_t count,
                                 Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j, i, whole = count // GROUP * GROUP
    cdef const Entry* coming
    cdef double total = 0
    for j from 0 <= j < whole by GROUP:
        coming = entries + min(j + 2 * GROUP, whole - GROUP)
        for i in range(GROUP):
            prefetch_row(d.user_vectors + coming[i].user * width, width)
            prefetch_row(d.item_vectors + coming[i].item * width, width)
            prefetch(d.users + coming[i].user)
            prefetch(d.items + coming[i].item)
        total += descend_group(&d, entries + j, shifted(weights, j), GROUP, width)
    if whole < count:
        total += descend_group(&d, entries + whole, shifted(weights, whole), count - whole, width)
    return total


cdef double descend_any_block(Descent d, int64_t first_user, const Entry* entries, const float* weights,
                              Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    d.user_vectors += first_user * width
    d.users += first_user
    if weights != NULL:
        return descend_block(d, entries, weights, count, width)
    if width == 32:
        return descend_block(d, entries, NULL, count, 32)
    if width == 48:
        return descend_block(d, entries, NULL, count, 48)
    if width == 64:
        return descend_block(d, entries, NULL, count, 64)
    return descend_block(d, entries, NULL, count, width)


def descend_diagonal(
    const unsigned char[::1] entry_bytes, const float[::1] entry_weights, const int64_t[::1] user_cuts,
    const int64_t[:, ::1] starts, const int64_t[:, ::1] stops, const int64_t[::1] user_stripes,
    float[:, ::1] user_vectors, float[:, ::1] item_vectors, float[:, ::1] user_states,
    float[:, ::1] item_states, double[::1] errors, *, float rate, float bias_share, float slowing,
    float shrink, bint nonnegative, int n_threads,
):
    """Run the block (user_stripes[g], g) for every item stripe g, and add its squared error to errors[g]."""
    cdef const Entry* entries = <const Entry*>&entry_bytes[0]
    cdef const float* weights = first_of(entry_weights)
    cdef Descent d = Descent(
        &user_vectors[0, 0], &item_vectors[0, 0], <RowState*>&user_states[0, 0],
        <RowState*>&item_states[0, 0], rate, bias_share, slowing, shrink, 0 if nonnegative else -INFINITY,
    )
    cdef Py_ssize_t g, stripe, start
    for g in prange(starts.shape[1], nogil=True, num_threads=n_threads, schedule="dynamic"):
        stripe = user_stripes[g]
        start = starts[stripe, g]
        errors[g] += descend_any_block(
            d, user_cuts[stripe], entries + start, shifted(weights, start),
            stops[stripe, g] - start, user_vectors.shape[1],
        )
