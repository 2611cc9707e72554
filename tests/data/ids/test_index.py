import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastmf.data.ids.arrays import normalized
from fastmf.data.ids.encoding import Encoder
from fastmf.data.ids.index import Ids, id_array


def ids_of(*pieces):
    encoder = Encoder()
    for piece in pieces:
        encoder.add(normalized(piece, "user"))
    return encoder.finish()[0]


def random_text(n):
    rng = np.random.default_rng(0)
    return ["".join(rng.choice(list("ab\0é"), size)) for size in rng.integers(0, 20, n)]


@pytest.mark.parametrize(
    "raw",
    [
        random_text(5000),
        ["shop/" + one for one in random_text(2000)],
        [3, -(2**63), 10**12, 2**53 + 1, 2**53, 3],
        [2**64 - 1, 0, 2**63],
        ["007", "7"],
    ],
)
def test_ids_are_sorted_distinct_and_come_back_exactly(raw):
    ids = ids_of(raw)
    assert ids.to_numpy().tolist() == sorted(set(raw))
    assert ids.take(ids.locate(raw, "user")).to_pylist() == raw
    assert Ids.from_tensors(ids.to_tensors()) == ids == pickle.loads(pickle.dumps(ids))


@pytest.mark.parametrize("raw", [random_text(3000), list(range(-3000, 3000, 2))])
def test_searching_and_hashing_find_the_same_codes(raw):
    known = sorted(set(raw[::2]))
    expected = [known.index(one) if one in known else -1 for one in raw[:300]]
    ids = ids_of(known)
    assert [ids.locate([one], "user")[0] for one in raw[:300]] == expected
    assert ids.locate(raw[:3], "user").tolist() == expected[:3]
    assert ids.locate(raw[:300], "user").tolist() == expected


@pytest.mark.parametrize(
    "form",
    [list, tuple, iter, np.array, pd.Series, pd.Index, pd.Categorical, pl.Series, pa.array, ids_of,
     lambda ids: pa.chunked_array([ids[:1], ids[1:]]), lambda ids: pa.array(ids[:1] + ids)[1:]],
)  # fmt: skip
@pytest.mark.parametrize("raw", [[1, 5, 9], ["a", "bb", "c"]])
def test_ids_are_taken_from_any_container(form, raw):
    assert ids_of(raw[1:]).locate(form(raw), "item").tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    "known", [[-(2**63), -1, 5, 2**63 - 1], [0, 2**63, 2**64 - 1], [-2, -1, 0], [2**63 - 1, 2**63]]
)
def test_integers_are_found_over_their_whole_range(known):
    ids = ids_of(known)
    for one in (-(2**63), -2, -1, 0, 1, 5, 2**63 - 1, 2**63, 2**64 - 1):
        expected = known.index(one) if one in known else -1
        assert [*ids.locate(one, "user"), *ids.locate([one, one], "user")] == [expected] * 3
    assert ids.locate([2**70], "user").tolist() == [-1]


def test_a_single_id_is_a_list_of_one():
    assert [id_array(one, "user").to_pylist() for one in ("ann", 7, np.int32(7))] == [["ann"], [7], [7]]


def test_an_id_outside_the_range_never_wraps_around():
    assert Ids.range(3).locate([-1, 3, 2], "user").tolist() == [-1, -1, 2]
    assert ids_of([2**64 - 1, 1]).locate([-1, 1], "user").tolist() == [-1, 0]
    assert ids_of([-1, 1]).locate([2**64 - 1, 1], "user").tolist() == [-1, 1]


@pytest.mark.parametrize(("known", "asked"), [([17], ["17"]), (["17"], [17])])
def test_the_other_type_is_an_error_naming_both(known, asked):
    with pytest.raises(TypeError, match=r"user ids given are (text.*integer|integer.*text)"):
        ids_of(known).locate(asked, "user")


@pytest.mark.parametrize("bad", [[1, "a"], [True], [1j], [1.5], [2.0**53], [1, None], [2**64], np.eye(2)])
def test_what_is_no_id_is_refused(bad):
    with pytest.raises((TypeError, ValueError), match="user id"):
        id_array(bad, "user")


def test_union_and_subset_stay_sorted():
    assert ids_of(["b", "d"]).union(ids_of(["a", "d"])) == ids_of(["a", "b", "d"])
    assert ids_of([1]).union(ids_of([2**63])).to_numpy().tolist() == [1, 2**63]
    assert ids_of(["a", "b", "d"]).subset(np.array([0, 2])) == ids_of(["a", "d"])
    with pytest.raises(TypeError, match="text"):
        ids_of([1]).union(ids_of(["1"]))


@pytest.mark.parametrize(
    ("offsets", "data"),
    [([], b""), ([0], b"a"), ([1, 2], b"ab"), ([0, 5, 2], b"ab"), ([0, 1, 2], b"ba"), ([0, 1, 2], b"aa"),
     ([0, 1], b"\xff"), ([0, 1, 3], "aé".encode()[::-1])],
)  # fmt: skip
def test_damaged_text_tensors_are_refused(offsets, data):
    with pytest.raises(ValueError, match=r"ids|UTF"):
        Ids.from_tensors({"offsets": np.array(offsets, np.int64), "bytes": np.frombuffer(data, np.uint8)})


@pytest.mark.parametrize("integers", [np.array([2, 1]), np.array([1, 1]), np.ones(1), np.array([[1]])])
def test_damaged_integer_tensors_are_refused(integers):
    with pytest.raises(ValueError, match="ids"):
        Ids.from_tensors({"integers": integers})
