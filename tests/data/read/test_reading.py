import subprocess
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmf
from fastmf.data.read.reading import as_interactions, read_ids, read_pairs

COLUMNS = {"user": ["b", "NA", "b"], "item": [10**12, 7, 7], "rating": [4, 0, 5]}
ENTRIES = list(zip(*COLUMNS.values(), strict=True))


@pytest.mark.parametrize(
    "source",
    [
        COLUMNS,
        ENTRIES,
        np.array(ENTRIES, object),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(ENTRIES),
        pd.DataFrame(COLUMNS, index=[9, 3, 3], dtype=object),
        pd.DataFrame(COLUMNS).astype("category"),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(COLUMNS).astype({"item": float, "rating": "float16"}),
        pd.DataFrame(COLUMNS).astype({"item": ">u8", "rating": str}),
        pd.DataFrame(COLUMNS).set_index(["user", "item"]),
        pd.DataFrame(COLUMNS).to_records(index=False),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS).cast({"user": pl.Categorical}),
        pa.record_batch(COLUMNS),
        pa.concat_tables([pa.table(COLUMNS)[:1], pa.table(COLUMNS)[1:]]),
        pa.table(COLUMNS | {name: [Decimal(x) for x in COLUMNS[name]] for name in ("item", "rating")}),
    ],
)
def test_frames_of_every_kind_give_the_same_entries(source, entries):
    assert entries(fastmf.read(source)) == ENTRIES
    assert entries(as_interactions(source, borrow=True)) == ENTRIES


def test_read_shares_nothing_with_the_caller():
    array = np.asfortranarray([[1.0, 2, 3], [0, 1, 4]])
    array.flags.writeable = False
    data = fastmf.read(array[::-1])
    rows = as_interactions(array, borrow=True).to_matrix("last", 1).by_user
    assert rows.values.tolist() == data.values.tolist() == [4, 3]
    assert all(own.flags.writeable for own in (data.values, *rows.entry_arrays))


def test_values_are_float32_only_if_that_is_exact(small_pieces):
    values = np.r_[np.ones(3000), 0.1]
    assert fastmf.read(np.c_[np.ones((3000, 2)), values[:-1]]).values.dtype == np.float32
    assert fastmf.read(np.c_[np.ones((3001, 2)), values]).values.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rating": [1, 2, -np.inf]}, "row 2: the value -inf is not finite .column 'rating'"),
        ({"rating": [1, 2, 1e300]}, "row 2: .* too large"),
        ({"rating": [1, "good", 2]}, "row 1: 'good' is not a number"),
        ({"sample_weight": [1, 1, -1]}, "row 2: the weight -1 is negative"),
        ({"sample_weight": pd.array([1, None, 1])}, "row 1: the weight is empty"),
        ({"item": ["a", None, "c"]}, "row 1: the item id is empty"),
        ({"item": ["a", "b", ""], "rating": [None, 1, 2]}, "row 2: the item id is empty"),
        ({"item": [1, np.nan, 2]}, "row 1: the item id is empty"),
    ],
)
def test_a_bad_cell_names_its_row(change, message):
    with pytest.raises(ValueError, match=message):
        fastmf.read(pd.DataFrame(COLUMNS | change))


@pytest.mark.parametrize("labels", [["b", "unused", "", "a"], [5, 6, 7, 2]])
def test_categories_that_no_row_has_are_no_ids(labels, entries, small_pieces, tmp_path):
    users = pd.Categorical.from_codes([0] * 1500 + [3, 0] * 500, labels)
    frame = pd.DataFrame({"user": users, "item": range(2500), "rating": pd.array([None, *[1] * 2499])})
    frame.to_parquet(tmp_path / "r.parquet")
    for source in (frame, tmp_path / "r.parquet"):
        data = fastmf.read(source)
        assert entries(data) == list(zip(users, range(2500), [1] * 2500, strict=True))[1:]
        assert data.shape[0] == 2
        assert read_pairs(source)[0].to_pylist() == list(users)


@pytest.mark.parametrize("gap", ["", None])
def test_an_empty_category_names_its_row(gap):
    with pytest.raises(ValueError, match="row 3: the user id is empty"):
        read_pairs(pd.DataFrame({"user": pd.Categorical(["a", "a", "b", gap, "a"]), "item": range(5)}))


def test_too_many_rows_are_refused_before_any_is_read():
    column = np.broadcast_to(np.nan, 2**32)
    with pytest.raises(ValueError, match="need a store"):
        fastmf.read({"user": column, "item": column})


def test_ids_of_two_types_are_refused_however_far_apart(small_pieces):
    with pytest.raises(TypeError, match="all integers or all text"):
        fastmf.read({"user": [7] * 1000 + ["7"], "item": range(1001)})


@pytest.mark.parametrize("borrow", [False, True])
def test_a_null_rating_is_skipped_and_counted(borrow, entries):
    frame = pl.DataFrame(COLUMNS | {"rating": [4, None, 5], "time": [1, 2, 3]})
    with pytest.warns(UserWarning, match="1 rows without a value were skipped"):
        data = as_interactions(frame, borrow=borrow)
    assert entries(data) == [("b", 10**12, 4, 1), ("b", 7, 5, 3)]
    assert data.shape == (1, 2)
    assert "1 rows without a value" in repr(data)


def test_booleans_and_dates_are_numbers():
    data = fastmf.read(
        pl.DataFrame({"user": [1], "item": [1], "clicked": [True], "date": [date(1970, 1, 3)]})
    )
    assert (data.values.tolist(), data.times.tolist(), data.is_implicit) == ([1], [172_800], True)


@pytest.mark.parametrize(
    "pairs", [np.array([[1, 2], [3, 4]]), pd.DataFrame({"item": [2, 4], "user": [1, 3]})]
)
def test_pairs_take_their_values_from_y(pairs, entries):
    data = as_interactions(pairs, pd.Series([4.5, 2], index=[7, 0]))
    assert entries(data) == [(1, 2, 4.5), (3, 4, 2)]
    assert not data.is_implicit
    assert as_interactions(pairs).is_implicit
    with pytest.raises(ValueError, match="y has 1 values for 2 rows"):
        as_interactions(pairs, [1])


@pytest.mark.parametrize("source", [None, 3, np.ones(3), np.ones((9, 9)), {"user": [1], "item": []}])
def test_what_holds_no_entries_is_refused(source):
    with pytest.raises((TypeError, ValueError), match=r"expected|shape|length"):
        fastmf.read(source)


def test_like_reads_a_file_with_the_models_id_types(write):
    like = fastmf.read(COLUMNS)
    data = fastmf.read(write("user,item\n1,7\n"), like=like)
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == (["1"], [7])
    with pytest.raises(ValueError, match=r"line 3: the item id '007' is text.* integers"):
        fastmf.read(write("user,item\n1,7\n1,007\n"), like=like)
    assert as_interactions({"user": [1], "item": [7]}, like=like).user_index.kind == "integer"


def test_several_files_are_one_table(write, entries):
    first, second = write("user,item,rating\n1,2,3\n", "a.csv"), write("rating;item;user\n4;2;x\n", "b.csv")
    assert entries(fastmf.read([first, second])) == [("1", 2, 3), ("x", 2, 4)]
    with pytest.raises(ValueError, match=r"c\.csv has"):
        fastmf.read([first, write("user,item\n1,2\n", "c.csv")])


def test_read_pairs_drops_no_row(write):
    path = write("user,item,rating\nb,1,\na,2,what\nb,1,3\n")
    for source in (path, pd.read_csv(path), fastmf.read(path, value=False)):
        assert [ids.to_pylist() for ids in read_pairs(source)] == [["b", "a", "b"], [1, 2, 1]]


def test_read_ids_takes_one_id_per_line(write):
    assert read_ids(write("user_id\r\n3\r\n\r\n1\r\n"), "integer").to_pylist() == [3, 1]
    assert read_ids(write('Ann Lee\n"Bo, Jr"\n7'), "text").to_pylist() == ["Ann Lee", "Bo, Jr", "7"]
    assert read_ids(write("user_id,\n3,\n1,\n"), "integer").to_pylist() == [3, 1]
    with pytest.raises(ValueError, match="one column"):
        read_ids(write("3,4\n"))
    with pytest.raises(ValueError, match="line 2"):
        read_ids(write("3\nx\n"), "integer")


@pytest.mark.parametrize("rows", ["1,2,3.5,5", "a,b,,1/31/2024\na,c,1,"])
def test_reading_a_file_does_not_pay_for_importing_pandas(rows, write):
    path = write(f"user,item,rating,time\n{rows}\n")
    code = "import fastmf, sys; fastmf.read(sys.argv[1]); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 0


def test_integer_ids_that_no_one_type_holds_do_not_become_text(small_pieces):
    with pytest.raises(ValueError, match="user ids do not fit in 64 bits"):
        fastmf.read({"user": [-1] * 1000 + [2**63], "item": [1] * 1001})


def test_chunks_may_have_more_categories_together_than_their_codes_can_count():
    names = [[f"{letter}{number}" for number in range(100)] for letter in "ab"]
    chunks = [pa.DictionaryArray.from_arrays(np.arange(100, dtype=np.int8), some) for some in names]
    data = fastmf.read(pa.table({"user": pa.chunked_array(chunks), "item": np.arange(200)}))
    assert data.to_arrow()["user"].to_pylist() == names[0] + names[1]
