import numpy as np
import pytest
import scipy.sparse as sp

import fastmf
from fastmf._kernels import sparse
from fastmf.data.matrix import Rows, offsets_of, row_ranges


def as_rows(matrix):
    csr = sp.csr_array(matrix)
    csr.sort_indices()
    values = csr.data.astype(np.float32)
    return Rows(csr.indptr.astype(np.int64), csr.indices.astype(np.int32), values, 2 * values, csr.shape[1])


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(900, 700), (5, 200_000), (200_000, 5)])
def test_both_orientations_equal_scipys_on_any_number_of_threads(shape, n_threads, assert_same_rows):
    rng = np.random.default_rng(0)
    rows, columns = np.divmod(rng.permutation(shape[0] * shape[1])[:250_000], shape[1])
    matrix = sp.coo_array((rng.random(len(rows), np.float32), (rows, columns)), shape)
    by_user = fastmf.read(matrix).to_matrix("last", n_threads).by_user
    weighted = Rows(by_user.offsets, by_user.indices, by_user.values, 2 * by_user.values, shape[1])
    assert_same_rows(weighted, as_rows(matrix))
    assert_same_rows(weighted.transposed(n_threads), as_rows(matrix.T))


@pytest.mark.parametrize("chosen", [[2, 0, 2, 1], []])
def test_take_copies_rows_in_the_order_asked(chosen, assert_same_rows):
    dense, chosen = np.array([[1, 0, 2], [0, 0, 0], [0, 3, 4]]), np.array(chosen, np.int32)
    assert_same_rows(as_rows(dense).take(chosen), as_rows(dense[chosen]))


def test_offsets_and_ranges_pass_two_to_the_31():
    offsets = offsets_of(np.full(5, 2**30, np.int32))
    assert offsets[-1] == 5 * 2**30
    assert row_ranges(offsets, 2**31) == [(0, 2), (2, 4), (4, 5)]
    assert row_ranges(offsets, 10) == [(row, row + 1) for row in range(5)]


def test_kernels_reach_entries_past_two_to_the_32(tmp_path):
    start = 2**32 + 5
    indices = np.memmap(tmp_path / "mostly a hole", np.int32, "w+", shape=start + 3)
    indices[start:] = [1, 4, 6]
    offsets = np.array([start, start + 3])
    assert sparse.rows_are_valid(offsets, indices, 7, 1)
    assert not sparse.rows_are_valid(offsets, indices, 6, 1)
    assert Rows(offsets, indices, indices.view(np.float32), None, 7).take([0]).indices.tolist() == [1, 4, 6]
