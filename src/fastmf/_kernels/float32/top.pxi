# The n best candidates for each query, by score = bias + query·vector.
#
# The vectors' bytes give an upper bound on every score. It is compared with the query's n-th best score so
# far while still in registers, and only the few candidates that reach it are scored exactly. The promising
# panels come first, and a query leaves once no later vector is long enough.

cdef enum:
    BLOCK = 64  # queries that share a pass over the panels; one bit each in the `excluded` words
    SHORT_LIST = 24  # the largest n for which insertion beats selection

QUERY_BLOCK = BLOCK


cdef struct Search:
    const char* vectors
    const char* panels
    const int32_t* labels
    const float* reach  # per panel: the largest bias and the longest vector from there on
    Py_ssize_t vector_stride, panel_stride, n_panels, n_labels, rank, depth, n


cdef struct Query:
    const float* vector
    float length, step, radius
    float threshold  # the bar's score
    uint64_t bar  # the key to beat, which also settles ties
    uint64_t* keys  # room for 2n
    Py_ssize_t found
    uint64_t hopefuls  # one bit for each candidate of the current panel
    int owner  # its place in the block at first


cdef struct Block:  # the queries still searching are packed at the front
    Query queries[BLOCK]
    int32_t* bytes
    uint64_t* excluded  # per label


cdef inline void keep(Query* q, uint64_t key, Py_ssize_t n) noexcept nogil:
    """A short list stays sorted, so its bar is always tight. A long one is cut whenever it doubles."""
    cdef uint64_t* keys = q.keys
    cdef Py_ssize_t j, found = q.found
    if n <= SHORT_LIST:
        for j in range(found):
            keys[j], key = min(keys[j], key), max(keys[j], key)
        keys[found], q.found = key, min(found + 1, n)
        if found + 1 < n:
            return
    else:
        keys[found], q.found = key, found + 1
        if found + 1 < 2 * n:
            return
        select(keys, 2 * n, n - 1)
        q.found = n
    q.bar = keys[n - 1]
    q.threshold = key_score(q.bar)


cdef inline vec exact_products(const Search* s, const float* query, const int32_t* labels,
                               int count) noexcept nogil:
    """With the first GROUP of `count` candidates."""
    cdef const float* group[GROUP]
    cdef vec sums[GROUP]
    cdef Py_ssize_t c, whole = s.rank // LANES * LANES
    cdef int i, rest = s.rank - whole
    for i in range(GROUP):
        group[i] = <const float*>(s.vectors + labels[min(i, count - 1)] * s.vector_stride)
        sums[i] = vsplat(0)
    for c from 0 <= c < whole by LANES:
        for i in range(GROUP):
            sums[i] = vfma(vload(query + c), vload(group[i] + c), sums[i])
    if rest:
        for i in range(GROUP):
            sums[i] = vfma(vload_first(query + whole, rest), vload_first(group[i] + whole, rest), sums[i])
    return vfold(sums)


cdef inline void prefetch_hopefuls(const Search* s, const Block* b, Py_ssize_t index,
                                   uint64_t slots) noexcept nogil:
    """Those of all the queries at once, so that the waits for memory overlap."""
    cdef uint64_t lanes = 0
    cdef int32_t label
    while slots:
        lanes |= b.queries[lowest_bit(slots)].hopefuls
        slots &= slots - 1
    while lanes:
        label = max(s.labels[index * PANEL + lowest_bit(lanes)], 0)
        lanes &= lanes - 1
        prefetch(b.excluded + label)
        prefetch_row(<const float*>(s.vectors + label * s.vector_stride), round_up(s.rank, LINE))


cdef void score_hopefuls(const Search* s, Query* q, Py_ssize_t index,
                         const uint64_t* excluded) noexcept nogil:
    cdef const Panel* panel = <const Panel*>(s.panels + index * s.panel_stride)
    cdef int32_t labels[PANEL]
    cdef float biases[PANEL]
    cdef float products[PANEL + LANES]
    cdef uint64_t key, lanes = q.hopefuls
    cdef int lane, j, count = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        labels[count], biases[count] = s.labels[index * PANEL + lane], panel.biases[lane]
        count += (labels[count] >= 0) & ~(excluded[max(labels[count], 0)] >> q.owner)
    for j from 0 <= j < count by GROUP:
        vstore(products + j, exact_products(s, q.vector, labels + j, count - j))
    for j in range(count):
        key = as_key(biases[j] + products[j], labels[j])
        if key < q.bar:
            keep(q, key, s.n)


cdef inline uint64_t bound_tile(const Search* s, Block* b, Py_ssize_t slot, Py_ssize_t index,
                                int rows) noexcept nogil:
    """Find the hopefuls of some queries in a panel, and return a bit for each query that has any."""
    cdef const Panel* panel = <const Panel*>(s.panels + index * s.panel_stride)
    cdef vec tile[TILE_SIZE]
    cdef vec high
    cdef Query* q
    cdef uint64_t lanes, slots = 0
    cdef int i, c
    byte_product(tile, rows, panel.starts, b.bytes + slot * s.depth, <const int32_t*>(panel + 1), s.depth)
    for i in range(rows):
        q, lanes = b.queries + slot + i, 0
        for c in range(TILE_VECS):
            high = vmul(vmul(tile[i * TILE_VECS + c], vload(panel.steps + c * LANES)), vsplat(q.step))
            high = vfma(vload(panel.radii + c * LANES), vsplat(q.radius), high)
            high = vadd(high, vload(panel.biases + c * LANES))  # Last, as in a score: they round alike.
            lanes |= <uint64_t>vreaches(high, vsplat(q.threshold)) << c * LANES
        q.hopefuls = lanes
        slots |= <uint64_t>(lanes != 0) << i
    return slots << slot


cdef void search_block(const Search* s, Block* b, Py_ssize_t active) noexcept nogil:
    cdef Py_ssize_t panel, slot
    cdef uint64_t slots
    cdef Query* q
    for panel in range(s.n_panels):
        for slot in reversed(range(active if panel % 4 == 0 else 0)):
            q = b.queries + slot
            if s.reach[2 * panel] + q.length * s.reach[2 * panel + 1] < q.threshold:
                active -= 1
                if slot < active:
                    memcpy(b.bytes + slot * s.depth, b.bytes + active * s.depth, 4 * s.depth)
                    b.queries[slot], b.queries[active] = b.queries[active], b.queries[slot]
        if active == 0:
            break
        slots = 0
        for slot from 0 <= slot < active - TILE_ROWS + 1 by TILE_ROWS:
            slots |= bound_tile(s, b, slot, panel, TILE_ROWS)
        for slot in range(active // TILE_ROWS * TILE_ROWS, active):
            slots |= bound_tile(s, b, slot, panel, 1)
        prefetch_hopefuls(s, b, panel, slots)
        while slots:
            score_hopefuls(s, b.queries + lowest_bit(slots), panel, b.excluded)
            slots &= slots - 1


cdef void mark(uint64_t* excluded, const int64_t* starts, const int64_t* stops, const int32_t* labels,
               Py_ssize_t count, bint on) noexcept nogil:
    cdef Py_ssize_t owner, j
    for owner in range(count):
        for j in range(starts[owner], stops[owner]):
            excluded[labels[j]] = excluded[labels[j]] | 1ULL << owner if on else 0


cdef void run_block(const Search* s, const float[:, :] queries, Py_ssize_t first, Py_ssize_t count,
                    int32_t* query_bytes, uint64_t* words, const int64_t* starts, const int64_t* stops,
                    const int32_t* excluded, uint64_t* out) noexcept nogil:
    cdef Block b
    cdef Py_ssize_t slot
    cdef Query* q
    cdef Rounded rounded
    b.bytes, b.excluded = query_bytes, words
    for slot in range(count):
        rounded = round_to_bytes(&queries[first + slot, 0], s.rank, QUERY_LEVELS, QUERY_LEVELS,
                                 query_bytes + slot * s.depth, 1)
        b.queries[slot] = Query(
            &queries[first + slot, 0], rounded.length, rounded.step,
            hypot(rounded.length, rounded.error / KAPPA), -INFINITY, ~0ULL,
            words + s.n_labels + slot * 2 * s.n, 0, 0, slot,
        )
    mark(b.excluded, starts + first, stops + first, excluded, count, True)
    search_block(s, &b, count)
    mark(b.excluded, starts + first, stops + first, excluded, count, False)
    for slot in range(count):
        q = b.queries + slot
        if q.found > s.n:
            select(q.keys, q.found, s.n - 1)
        memset(out + (first + q.owner) * s.n, 0xFF, s.n * sizeof(uint64_t))
        memcpy(out + (first + q.owner) * s.n, q.keys, min(s.n, q.found) * sizeof(uint64_t))


def top_keys(
    const float[:, :] queries, const int64_t[::1] starts, const int64_t[::1] stops,
    const int32_t[::1] excluded, const float[:, :] vectors,
    const float[:, :, ::1] panels, const int32_t[::1] labels, const float[:, ::1] reach,
    uint64_t[:, ::1] keys, Py_ssize_t block, int32_t[:, ::1] query_bytes, uint64_t[:, ::1] words,
    int n_threads,
):
    """Write the keys of each query's best candidates, leaving out excluded[starts[q]:stops[q]].

    Sorted keys run from the best score down, ties by label; unused places sort last. Each thread needs
    `query_bytes` for a block of queries, and zeroed `words`: one per label, and block × 2n.
    """
    cdef Py_ssize_t index, count = queries.shape[0], rank = vectors.shape[1]
    cdef Search s = Search(
        <const char*>&vectors[0, 0], <const char*>&panels[0, 0, 0], &labels[0], &reach[0, 0],
        vectors.strides[0], panels.strides[0], panels.shape[0], vectors.shape[0], rank, (rank + 3) // 4,
        keys.shape[1],
    )
    for index in prange((count + block - 1) // block, nogil=True, num_threads=n_threads, schedule="dynamic"):
        run_block(&s, queries, index * block, min(block, count - index * block), &query_bytes[threadid(), 0],
                  &words[threadid(), 0], &starts[0], &stops[0], &excluded[0], &keys[0, 0])


def decode_keys(const uint64_t[:, ::1] keys, int32_t[::1] queries, int32_t[::1] labels, float[::1] scores,
                int32_t[::1] ranks):
    """Unpack sorted keys into columns, without the unused places, and return how many there are."""
    cdef Py_ssize_t query, place, total = 0
    with nogil:
        for query in range(keys.shape[0]):
            for place in range(keys.shape[1]):
                if <int32_t>keys[query, place] < 0:
                    break
                queries[total], labels[total] = query, <int32_t>keys[query, place]
                scores[total], ranks[total] = key_score(keys[query, place]), place + 1
                total += 1
    return total
