import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastmf
from fastmf.data.read.layout import ColumnLayout
from fastmf.data.read.reading import as_interactions, read_pairs, read_timed_pairs

FRAME = pd.DataFrame({"what": [7, 8, 9], "who": [1, 2, 2], "taste": [4, 5, 3]})
ENTRIES = [(1, 7, 4), (2, 8, 5), (2, 9, 3)]


@pytest.fixture(params=["memory", "store"])
def like(request, tmp_path):
    if request.param == "store":
        return fastmf.prepare(FRAME, tmp_path / "store", user="who", item="what")
    return fastmf.read(FRAME, user="who", item="what")


def test_files_and_frames_are_read_like_the_first(like, write, entries):
    for source in (FRAME, FRAME.iloc[:, ::-1], write(FRAME.to_csv(index=False))):
        assert (
            entries(fastmf.read(source, like=like)) == entries(as_interactions(source, like=like)) == ENTRIES
        )
        assert read_pairs(source, like=like)[0].to_pylist() == [1, 2, 2]
    assert entries(as_interactions(FRAME.iloc[:, :2], FRAME["taste"], like=like)) == ENTRIES


def test_usual_names_arrays_and_options_go_before_what_is_remembered(like, entries):
    for source in (pd.DataFrame(ENTRIES, columns=["user", "item", "rating"]), np.array(ENTRIES), ENTRIES):
        assert entries(as_interactions(source, like=like)) == ENTRIES
    assert fastmf.read(FRAME, user="what", item="who", like=like).user_ids.tolist() == [7, 8, 9]


def test_a_guess_against_the_first_order_is_refused(like):
    with pytest.raises(ValueError, match="the user in column 1, the item in column 0"):
        as_interactions(FRAME.set_axis(list("abc"), axis=1), like=like)


def test_a_wide_table_is_remembered_and_a_log_still_read(entries):
    wide = pd.DataFrame([["ann", 1, 0, 0, 0]], columns=["user", *"abcd"])
    like = fastmf.read(wide, wide=True, missing=0)
    for source in (wide, [("ann", "a", 1)]):
        assert entries(as_interactions(source, like=like)) == [("ann", "a", 1)]


def test_pairs_come_with_their_times(like):
    assert read_timed_pairs(FRAME, like=like)[2] is None
    assert read_timed_pairs(FRAME.assign(date="1970-01-02"), like=like)[2].tolist() == [86_400] * 3


def test_a_layout_survives_json(like):
    assert ColumnLayout.from_json(json.loads(json.dumps(like.layout.to_json()))) == like.layout


@pytest.mark.parametrize(
    "kept",
    [
        [],
        {"options": []},
        {"options": {"user": 1.5}},
        {"options": {"quotes": "x"}},
        {"positions": 3},
        {"more": 1},
    ],
)
def test_a_damaged_layout_is_refused(kept):
    with pytest.raises(ValueError, match="columns"):
        ColumnLayout.from_json(kept)


def test_a_transposed_matrix_is_refused_with_both_shapes():
    matrix = sp.csr_array(np.ones((7, 3)))
    like = fastmf.read(matrix)
    for read in (fastmf.read, as_interactions, read_pairs):
        with pytest.raises(ValueError, match=r"shape \(3, 7\).*\(7, 3\).*transposed"):
            read(matrix.T, like=like)
    for shape in ((3, 3), (7, 7), (9, 4), (2, 3)):
        assert as_interactions(sp.csr_array(np.ones(shape)), like=like).shape == shape
