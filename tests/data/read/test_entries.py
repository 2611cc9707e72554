import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastmf
from fastmf.data.read.reading import as_interactions

SHOP = pd.DataFrame(
    [
        ("A", 3, "2024-01-01", 1),
        ("A", 9, "2024-01-02", None),
        ("B", 2, "2024-01-03", 1),
        ("B", 1, "2024-01-04", 2),
        ("A", -1, "2024-01-05", 1),
        ("B", -2, "2024-01-06", 1),
        ("C", -4, "2024-01-07", 2),
    ],
    columns=["StockCode", "Quantity", "InvoiceDate", "CustomerID"],
)


def netted(data):
    matrix = data.to_matrix("sum", 1)
    rows = matrix.by_user
    users, items = np.repeat(matrix.users.to_numpy(), rows.counts), matrix.items.to_numpy()[rows.indices]
    return list(zip(users, items, rows.values, strict=True))


@pytest.mark.parametrize("form", ["file", "frame", "store"])
def test_guests_are_skipped_and_returns_netted(form, write, tmp_path):
    source = SHOP if form == "frame" else write(SHOP.to_csv(index=False))
    data = fastmf.prepare(source, tmp_path / "store") if form == "store" else fastmf.read(source)
    assert netted(data) == [(1, "A", 2), (2, "B", 1)]
    assert data.skipped == 1
    assert "1 rows without a user" in data.summary()
    assert "3 returns are netted against purchases, and 2 pairs end at 0 or less" in data.summary()


def test_a_return_across_a_split_is_neither_an_error_nor_an_event():
    data = fastmf.read(SHOP)
    train, test = data.split(by="time", at="2024-01-05")
    assert netted(train) == [(1, "A", 3), (1, "B", 2), (2, "B", 1)]
    assert netted(test) == []
    assert not test.events().any()
    assert data.split(by="last")[1].values.tolist() == [2]


@pytest.mark.parametrize("gap", ["", "NA", "NULL", "\\N"])
def test_a_mark_among_integer_ids_is_no_user(gap, write):
    data = fastmf.read(write("user,item\n" + "".join(f"{user},1\n" for user in [*range(9), gap])))
    assert (data.user_ids.tolist(), data.skipped) == (list(range(9)), 1)


def test_whoever_rates_as_na_is_a_user(write):
    data = fastmf.read(write("".join(f"{user},1,4\n" for user in [*range(9), "NA"])))
    assert data.user_ids[-1] == "NA"


@pytest.mark.parametrize("users", [["a", None, ""], pd.Categorical(["a", None, ""]), [1, np.nan, None]])
def test_a_frames_rows_without_a_user_are_skipped(users):
    frame = pd.DataFrame({"user": users, "item": [1, 2, 3]})
    for source in (frame, frame.astype(object), pa.table(frame)):
        assert fastmf.read(source).item_ids.tolist() == [1]


def test_events_without_an_item_are_skipped_and_counted(write):
    assert "1 rows without an item" in fastmf.read(write("user,item,plays\n1,a,2\n1,,7\n")).summary()


def test_nan_is_skipped_as_in_the_frames_file(write, entries):
    frame = pd.DataFrame({"user": [1, 2, 3], "item": [4, 5, 6], "rating": [2.5, np.nan, 4]})
    for source in (frame, write(frame.to_csv(index=False)), pa.table(frame.to_dict("list"))):
        with pytest.warns(UserWarning, match="1 rows without a value were skipped"):
            assert entries(as_interactions(source, borrow=True)) == [(1, 4, 2.5), (3, 6, 4)]


def test_a_value_that_means_none_is_pointed_out_and_then_skipped():
    ratings = {"user": range(80), "item": range(80), "rating": np.resize([0, 0, 0, 0, 0, 6, 8, 10], 80)}
    assert "0 is taken as a rating" in fastmf.read(ratings).summary()
    data = fastmf.read(ratings, missing=0)
    assert (len(data), data.skipped, data.values.min()) == (30, 50, 6)


def test_unclear_times_that_nobody_named_are_left_out_with_a_word(write):
    data = fastmf.read(write("user,item,qty,OrderDate\n1,2,3,12/1/2010\n"))
    assert data.times is None
    assert "'OrderDate' are unclear" in data.summary()


def test_a_spreadsheets_day_numbers_are_dates(write):
    assert fastmf.read(write("user,item,date\n1,2,45322.75\n")).times.tolist() == [1706724000]


def test_ids_that_a_spreadsheet_rounded_are_pointed_out(write):
    assert "item ids such as '9.78E+12'" in fastmf.read(write("user,item\n1,9.78E+12\n")).summary()
