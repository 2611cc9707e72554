# The scores of given pairs of rows.


def score_pairs(
    const float[:, :] left, const float[:, :] right, const float[::1] left_biases,
    const float[::1] right_biases, const int32_t[::1] left_rows, const int32_t[::1] right_rows,
    double mean, double low, double high, double[::1] out, int n_threads,
):
    """out[j] = mean + both biases + the vectors' product, clipped. Row -1 is zeros. Rows are contiguous."""
    cdef Py_ssize_t j, k, row, column, rank = left.shape[1], whole = rank // LANES * LANES
    cdef Py_ssize_t last = out.shape[0] - 1, reach = round_up(rank, LINE)
    cdef const float* u
    cdef const float* v
    cdef float total
    cdef vec sums
    for j in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        row, column = max(left_rows[min(j + NEAR, last)], 0), max(right_rows[min(j + NEAR, last)], 0)
        prefetch_row(&left[row, 0], reach)
        prefetch_row(&right[column, 0], reach)
        prefetch(&left_biases[row])
        prefetch(&right_biases[column])
        row, column, total = left_rows[j], right_rows[j], 0
        if row >= 0 and column >= 0:
            u = &left[row, 0]
            v = &right[column, 0]
            sums = vmul(vload_first(u + whole, rank - whole), vload_first(v + whole, rank - whole))
            for k from 0 <= k < whole by LANES:
                sums = vfma(vload(u + k), vload(v + k), sums)
            total = vsum(sums)
        total = total + (left_biases[row] if row >= 0 else 0) + (right_biases[column] if column >= 0 else 0)
        out[j] = min(max(mean + total, low), high)
