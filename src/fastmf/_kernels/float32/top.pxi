# The n best candidates for each query, by score = bias + query·vector. Scores are compared with the
# query's threshold while still in registers, so the score matrix never exists.
#
# Candidates come in panels of PANEL, the promising ones first, with their strongest dimensions first.
# A panel's rows are: the biases; `rank` rows of coordinates; and, for each stage, the length of what
# remains of each vector when that stage begins. By Cauchy-Schwarz, the partial score plus the product of
# the remaining lengths bounds the score, so most tiles are abandoned early and most panels never reached.

cdef enum:
    PANEL = TILE_VECS * LANES
    BLOCK = 64  # queries that share a pass over the panels; one bit each in the `excluded` words
    SHORT_LIST = 24  # the largest n for which insertion beats selection

PANEL_WIDTH = PANEL
QUERY_BLOCK = BLOCK

cdef float SLACK = 1.001  # on the bounds, to cover their rounding


cdef struct Search:
    const float* panels
    const int32_t* labels
    const float* reach  # per panel: the longest vector and the largest bias from there on
    const int32_t* cuts  # stage s covers the dimensions cuts[s] to cuts[s + 1]
    Py_ssize_t n_panels, n_stages, rank, n


cdef struct Block:  # the queries still searching, packed at the front
    float* queries  # each: coordinates, the remaining length per stage, the threshold
    Py_ssize_t stride
    int owners[BLOCK]
    Py_ssize_t found[BLOCK]
    uint64_t bars[BLOCK]  # the key that the threshold stands for, which also settles ties
    uint64_t* keys  # 2n per owner
    uint64_t* excluded  # per label


cdef inline void keep(const Search* s, Block* b, Py_ssize_t slot, uint64_t key) noexcept nogil:
    """A short list stays sorted, so its threshold is always tight. A long one is cut whenever it doubles."""
    cdef int owner = b.owners[slot]
    cdef uint64_t* keys = b.keys + owner * 2 * s.n
    cdef Py_ssize_t j, found = b.found[owner]
    if s.n <= SHORT_LIST:
        for j in range(found):
            keys[j], key = min(keys[j], key), max(keys[j], key)
        keys[found], b.found[owner] = key, min(found + 1, s.n)
        if found + 1 < s.n:
            return
    else:
        keys[found], b.found[owner] = key, found + 1
        if found + 1 < 2 * s.n:
            return
        select(keys, 2 * s.n, s.n - 1)
        b.found[owner] = s.n
    b.bars[owner] = keys[s.n - 1]
    b.queries[(slot + 1) * b.stride - 1] = key_score(b.bars[owner])


cdef void admit(const Search* s, Block* b, Py_ssize_t slot, const float* scores,
                const int32_t* labels) noexcept nogil:
    """Keep those of a panel's scores that reach the query's threshold."""
    cdef const float* threshold = b.queries + (slot + 1) * b.stride - 1
    cdef uint64_t key, lanes = 0
    cdef int lane, owner = b.owners[slot]
    for lane from 0 <= lane < PANEL by LANES:
        lanes |= <uint64_t>vreaches(vload(scores + lane), vsplat(threshold[0])) << lane
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        key = as_key(scores[lane], labels[lane])
        if key < b.bars[owner] and labels[lane] >= 0 and not b.excluded[labels[lane]] >> owner & 1:
            keep(s, b, slot, key)


cdef inline void search_tile(const Search* s, Block* b, Py_ssize_t slot, Py_ssize_t panel,
                             int rows) noexcept nogil:
    cdef const float* data = s.panels + panel * (1 + s.rank + s.n_stages) * PANEL
    cdef const float* queries = b.queries + slot * b.stride
    cdef Py_ssize_t stage, rest, stride = b.stride
    cdef vec tile[TILE_SIZE]
    cdef float scores[TILE_SIZE * LANES]
    cdef vec best, length
    cdef unsigned hopeful = 0  # one bit per row
    cdef int i, c
    for i in range(rows):
        for c in range(TILE_VECS):
            tile[i * TILE_VECS + c] = vload(data + c * LANES)
    for stage in range(s.n_stages):
        tile_product(tile, rows, TILE_VECS, queries + s.cuts[stage], stride, 1,
                     data + (1 + s.cuts[stage]) * PANEL, PANEL, s.cuts[stage + 1] - s.cuts[stage])
        if stage + 1 == s.n_stages:
            break
        rest = s.rank + stage + 1
        for i in range(rows):
            best, length = vsplat(-INFINITY), vsplat(queries[i * stride + rest])
            for c in range(TILE_VECS):
                best = vmax(best, vfma(length, vload(data + (1 + rest) * PANEL + c * LANES),
                                       tile[i * TILE_VECS + c]))
            if vreaches(best, vsplat(lowered(queries[(i + 1) * stride - 1]))):
                break
        else:
            return
    for i in range(rows):
        best = vmax(vmax(tile[i * TILE_VECS], tile[i * TILE_VECS + 1]), tile[i * TILE_VECS + 2])
        hopeful |= (vreaches(best, vsplat(queries[(i + 1) * stride - 1])) != 0) << i
    if hopeful:
        for i in range(rows):
            for c in range(TILE_VECS):
                vstore(&scores[i * PANEL + c * LANES], tile[i * TILE_VECS + c])
    while hopeful:
        i = lowest_bit(hopeful)
        hopeful &= hopeful - 1
        admit(s, b, slot + i, &scores[i * PANEL], s.labels + panel * PANEL)


cdef inline float lowered(float threshold) noexcept nogil:
    """A little under the threshold, since a score is rounded more often than its bound."""
    return threshold - <float>1e-5 * max(threshold, -threshold)


cdef void search_block(const Search* s, Block* b, Py_ssize_t active) noexcept nogil:
    cdef Py_ssize_t panel, slot
    cdef float* query
    for panel in range(s.n_panels):
        for slot in reversed(range(active if panel % 4 == 0 else 0)):
            query = b.queries + slot * b.stride
            if query[s.rank] * s.reach[2 * panel] + s.reach[2 * panel + 1] < lowered(query[b.stride - 1]):
                active -= 1
                if slot < active:
                    memcpy(query, b.queries + active * b.stride, b.stride * sizeof(float))
                    b.owners[slot] = b.owners[active]
        if active == 0:
            break
        for slot from 0 <= slot < active - TILE_ROWS + 1 by TILE_ROWS:
            search_tile(s, b, slot, panel, TILE_ROWS)
        for slot in range(active // TILE_ROWS * TILE_ROWS, active):
            search_tile(s, b, slot, panel, 1)


cdef void lay_out(float* target, Py_ssize_t step, const float* vector, const int32_t* order,
                  const int32_t* cuts, Py_ssize_t n_stages) noexcept nogil:
    """Write a vector's coordinates in `order`, then its remaining length per stage, `step` floats apart."""
    cdef Py_ssize_t stage, k
    cdef double squares = 0
    for stage in reversed(range(n_stages)):
        for k in range(cuts[stage], cuts[stage + 1]):
            target[k * step] = vector[order[k]]
            squares += <double>vector[order[k]] * vector[order[k]]
        target[(cuts[n_stages] + stage) * step] = SLACK * sqrt(squares)


def fill_panels(const float[:, :] vectors, const float[::1] biases, const int32_t[::1] labels,
                const int32_t[::1] order, const int32_t[::1] cuts, float[:, :, ::1] panels, int n_threads):
    """Write candidate labels[j] into column j of the zeroed panels; a label of -1 is padding."""
    cdef Py_ssize_t j
    for j in prange(labels.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        if labels[j] >= 0:
            panels[j // PANEL, 0, j % PANEL] = biases[labels[j]]
            lay_out(&panels[j // PANEL, 1, j % PANEL], PANEL, &vectors[labels[j], 0], &order[0], &cuts[0],
                    cuts.shape[0] - 1)


cdef void mark(uint64_t* excluded, const int64_t* starts, const int64_t* stops, const int32_t* labels,
               Py_ssize_t count, bint on) noexcept nogil:
    cdef Py_ssize_t owner, j
    for owner in range(count):
        for j in range(starts[owner], stops[owner]):
            excluded[labels[j]] = excluded[labels[j]] | 1ULL << owner if on else 0


cdef void run_block(const Search* s, const float[:, :] queries, const int32_t* order, Py_ssize_t first,
                    Py_ssize_t count, float* packed, uint64_t* words, Py_ssize_t block,
                    const int64_t* starts, const int64_t* stops, const int32_t* excluded,
                    uint64_t* out) noexcept nogil:
    cdef Block b
    cdef Py_ssize_t owner
    cdef uint64_t* keys
    b.queries, b.stride = packed, s.rank + s.n_stages + 1
    b.keys, b.excluded = words, words + block * 2 * s.n
    for owner in range(count):
        lay_out(packed + owner * b.stride, 1, &queries[first + owner, 0], order, s.cuts, s.n_stages)
        packed[(owner + 1) * b.stride - 1] = -INFINITY
        b.owners[owner], b.found[owner], b.bars[owner] = owner, 0, ~0ULL
    mark(b.excluded, starts + first, stops + first, excluded, count, True)
    search_block(s, &b, count)
    mark(b.excluded, starts + first, stops + first, excluded, count, False)
    for owner in range(count):
        keys = b.keys + owner * 2 * s.n
        if b.found[owner] > s.n:
            select(keys, b.found[owner], s.n - 1)
        memset(out + (first + owner) * s.n, 0xFF, s.n * sizeof(uint64_t))
        memcpy(out + (first + owner) * s.n, keys, min(s.n, b.found[owner]) * sizeof(uint64_t))


def top_keys(
    const float[:, :] queries, const int64_t[::1] starts, const int64_t[::1] stops,
    const int32_t[::1] excluded, const float[:, :, ::1] panels, const int32_t[::1] labels,
    const float[:, ::1] reach, const int32_t[::1] order, const int32_t[::1] cuts, uint64_t[:, ::1] keys,
    Py_ssize_t block, float[:, ::1] packed, uint64_t[:, ::1] words, int n_threads,
):
    """Write the keys of each query's best candidates, leaving out excluded[starts[q]:stops[q]].

    Sorted keys run from the best score down, ties by label; unused places sort last. Each thread needs
    block × (rank + stages + 1) `packed` floats and block × 2n + one per label zeroed `words`.
    """
    cdef Search s = Search(&panels[0, 0, 0], &labels[0], &reach[0, 0], &cuts[0], panels.shape[0],
                           cuts.shape[0] - 1, order.shape[0], keys.shape[1])
    cdef Py_ssize_t index, count = queries.shape[0]
    for index in prange((count + block - 1) // block, nogil=True, num_threads=n_threads, schedule="dynamic"):
        run_block(&s, queries, &order[0], index * block, min(block, count - index * block),
                  &packed[threadid(), 0], &words[threadid(), 0], block, &starts[0], &stops[0], &excluded[0],
                  &keys[0, 0])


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
