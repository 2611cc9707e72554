# Each item's strongest partners. A thread adds up one item's counts at a time in a dense array, and lists
# the partners that it meets, so that neither choosing the best nor clearing costs more than counting did.

cdef extern from "simd.h" nogil:
    void prefetch(const void* address)


cdef struct Tally:
    float* totals  # per item; zero between uses
    uint64_t* met  # the items whose total is not zero, with room for one more
    Py_ssize_t count


cdef inline void tally(Tally* t, int32_t item, float weight) noexcept nogil:
    """`weight` is above zero."""
    t.met[t.count] = item
    t.count += t.totals[item] == 0
    t.totals[item] += weight


cdef void strongest(Tally* t, int32_t own, const float* scales, uint64_t* out, Py_ssize_t n) noexcept nogil:
    """Write the keys of the n other items with the largest total × scale, and clear the tally."""
    cdef Py_ssize_t j, kept = 0
    cdef int32_t item
    for j in range(t.count):
        item = <int32_t>t.met[j]
        t.met[kept] = as_key(t.totals[item] * scales[item], item)
        kept += item != own
        t.totals[item] = 0
    if kept > n:
        select(t.met, kept, n - 1)
    memset(out, 0xFF, n * sizeof(uint64_t))
    memcpy(out, t.met, min(n, kept) * sizeof(uint64_t))


cdef void count_together(int32_t item, const int32_t* users, Py_ssize_t n_users, const int64_t* offsets,
                         const int32_t* items, const float* weights, Py_ssize_t window, float* totals,
                         uint64_t* met, const float* scales, uint64_t* out, Py_ssize_t n) noexcept nogil:
    cdef Tally t = Tally(totals, met, 0)
    cdef Py_ssize_t j, at, first, length
    cdef const int32_t* row
    cdef float weight
    for j in range(n_users):
        prefetch(offsets + users[min(j + 8, n_users - 1)])
        prefetch(items + offsets[users[min(j + 4, n_users - 1)]])
        row, length = items + offsets[users[j]], offsets[users[j] + 1] - offsets[users[j]]
        weight, first = weights[users[j]], 0
        if weight <= 0:
            continue
        if length > window:
            first = scramble(<uint64_t>item << 32 | <uint32_t>users[j]) % length
        for at in range(first, min(first + window, length)):
            tally(&t, row[at], weight)
        for at in range(first + min(window, length) - length):
            tally(&t, row[at], weight)
    strongest(&t, item, scales, out, n)


def cooccurrence_keys(
    int32_t first_item, const int64_t[::1] item_offsets, const int32_t[::1] users,
    const int64_t[::1] user_offsets, const int32_t[::1] items, const float[::1] user_weights,
    Py_ssize_t window, const float[::1] scales, uint64_t[:, ::1] keys, float[:, ::1] totals,
    uint64_t[:, ::1] met, int n_threads,
):
    """Rank each item's partners by scale × the summed weight of the users who have both.

    Of a user with more than `window` items, an item meets only a run of that many, from a random start.
    Each thread needs a zeroed row of `totals`, one per item, and a row of `met` with one more.
    """
    cdef int32_t row, item
    for row in prange(keys.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=8):
        item = first_item + row
        count_together(
            item, &users[item_offsets[item]], item_offsets[item + 1] - item_offsets[item], &user_offsets[0],
            &items[0], &user_weights[0], window, &totals[threadid(), 0], &met[threadid(), 0], &scales[0],
            &keys[row, 0], keys.shape[1],
        )


cdef void count_around(int32_t item, const int32_t* users, const uint32_t* events, Py_ssize_t n_events,
                       const int64_t* offsets, const int32_t* items, const float* after, Py_ssize_t n_after,
                       const float* before, Py_ssize_t n_before, float* totals, uint64_t* met,
                       const float* scales, uint64_t* out, Py_ssize_t n) noexcept nogil:
    cdef Tally t = Tally(totals, met, 0)
    cdef Py_ssize_t j, gap, event
    for j in range(n_events):
        prefetch(offsets + users[min(j + 4, n_events - 1)])
        prefetch(items + events[min(j + 4, n_events - 1)])
        event = events[j]
        for gap in range(min(n_after, offsets[users[j] + 1] - event - 1)):
            tally(&t, items[event + 1 + gap], after[gap])
        for gap in range(min(n_before, event - offsets[users[j]])):
            tally(&t, items[event - 1 - gap], before[gap])
    strongest(&t, item, scales, out, n)


def transition_keys(
    int32_t first_item, const int64_t[::1] item_offsets, const int32_t[::1] users, const uint32_t[::1] events,
    const int64_t[::1] user_offsets, const int32_t[::1] items, const float[::1] after,
    const float[::1] before, const float[::1] scales, uint64_t[:, ::1] keys, float[:, ::1] totals,
    uint64_t[:, ::1] met, int n_threads,
):
    """Rank each item's partners by scale × Σ after[g] or before[g], over the events g + 1 steps from its own.

    `items` are the users' events in order. `events` are positions in it, by item, and `users` are theirs.
    """
    cdef int32_t row, item
    for row in prange(keys.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=8):
        item = first_item + row
        count_around(
            item, &users[item_offsets[item]], &events[item_offsets[item]],
            item_offsets[item + 1] - item_offsets[item], &user_offsets[0], &items[0], &after[0],
            after.shape[0], &before[0], before.shape[0], &totals[threadid(), 0], &met[threadid(), 0],
            &scales[0], &keys[row, 0], keys.shape[1],
        )
