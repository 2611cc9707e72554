import numpy as np
import pytest
import scipy.sparse as sp

import fastmf
from fastmf.data.read.reading import as_interactions

DENSE = np.array([[0, 2, 0, 0], [0, 0, 0, 0], [3, 0, 1, 0]])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", [sp.coo_array, sp.coo_matrix])
def test_ids_are_row_and_column_numbers_empty_ones_included(kind, form, entries):
    data = fastmf.read(kind(DENSE).asformat(form))
    assert sorted(entries(data)) == [(0, 1, 2), (2, 0, 3), (2, 2, 1)]
    assert data.shape == (3, 4)


def test_unsorted_read_only_int64_indices_are_accepted_and_left_alone():
    matrix = sp.csr_array((np.array([1.0, 0, 5]), np.array([2, 0, 2]), np.array([0, 3])), (1, 3))
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    rows = fastmf.read(matrix).to_matrix("last", 1).by_user
    assert (rows.indices.tolist(), rows.values.tolist()) == ([0, 2], [0, 5])


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_borrowed_matrix_gives_the_same_rows_in_memory_of_their_own(form, shift, assert_same_rows):
    matrix = sp.coo_array(DENSE, dtype=np.float64 if shift else np.float32).asformat(form)
    matrix.data += shift
    got, expected = (
        data.to_matrix("last", 1) for data in (as_interactions(matrix, borrow=True), fastmf.read(matrix))
    )
    assert_same_rows(got.by_user, expected.by_user)
    assert_same_rows(got.by_item or got.by_user.transposed(1), expected.by_user.transposed(1))
    assert not any(
        np.shares_memory(a, b) for a in got.by_user.entry_arrays for b in (matrix.data, matrix.indices)
    )


def test_a_pair_twice_in_a_coo_matrix_is_not_added_up():
    assert fastmf.read(sp.coo_array(([4, 5], ([0, 0], [0, 0])))).to_matrix("last", 1).by_user.values == [5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("indices", [1, 0, 4], "entry 2 .* column index 4"),
        ("indices", [-1, 0, 2], "index -1"),
        ("indices", [1, 0, 2**32], "index 4294967296"),
        ("indptr", [0, 2, 1, 3], "indptr"),
        ("indptr", [1, 2, 2, 4], "indptr"),
        ("indptr", [0, 3], "indptr"),
        ("data", [1.0], "numbers of indices and values"),
        ("data", [1, np.nan, 1], "row 2, column 0: the value nan"),
    ],
)
def test_a_broken_matrix_is_refused(name, content, message):
    matrix = sp.csr_array(DENSE)
    setattr(matrix, name, np.array(content))
    with pytest.raises(ValueError, match=message):
        fastmf.read(matrix)


def test_a_side_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="at most 2,147,483,647"):
        fastmf.read(sp.coo_array((2**31, 1)))
