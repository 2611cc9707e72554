import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastmf

RNG = np.random.default_rng(0)
RATINGS = RNG.integers(1, 6, (15, 8)) * (RNG.random((15, 8)) < 0.6)
ROWS, COLUMNS = np.nonzero(RATINGS)
LABELS = {
    "numbers": (np.arange(15) + 1, np.arange(8) + 500),
    "names": (np.array([f"u{row}" for row in range(15)]), np.array([f"Film {name}" for name in "ABCDEFGH"])),
}


def frame(labels, gap=0):
    users, items = LABELS[labels]
    return pd.DataFrame(np.where(RATINGS, RATINGS, gap), pd.Index(users, name="userId"), items)


def expected(users, items):
    return list(zip(users[ROWS].tolist(), items[COLUMNS].tolist(), RATINGS[ROWS, COLUMNS], strict=True))


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(("gap", "missing"), [(0, 0), (np.nan, None), (99, 99)])
def test_a_wide_table_is_refused_until_it_is_read_as_one(labels, gap, missing, write, entries, tmp_path):
    table = frame(labels, gap)
    table.rename(columns=str).to_parquet(tmp_path / "wide.parquet")
    in_polars = pl.from_pandas(table.rename(columns=str).reset_index())
    for source in (write(table.to_csv()), table, table.reset_index(), in_polars, tmp_path / "wide.parquet"):
        with pytest.raises(ValueError, match=r"users × items table.*wide=True"):
            fastmf.read(source)
        data = fastmf.read(source, wide=True, missing=missing)
        assert (entries(data), data.skipped) == (expected(*LABELS[labels]), 0)


@pytest.mark.parametrize("labels", LABELS)
def test_an_unnamed_index_holds_the_users(labels, write, entries):
    table = frame(labels).rename_axis(None)
    for source in (table, write(table.to_csv())):
        with pytest.raises(ValueError, match="users × items table"):
            fastmf.read(source)
        assert entries(fastmf.read(source, wide=True, missing=0)) == expected(*LABELS[labels])


def test_without_labels_rows_and_columns_are_numbered(write, entries, small_pieces):
    numbered = expected(np.arange(15), np.arange(8))
    assert entries(fastmf.read(RATINGS, wide=True, missing=0)) == numbered
    path = write(pd.DataFrame(RATINGS).to_csv(header=False, index=False))
    with pytest.raises(ValueError, match="is the first column the users"):
        fastmf.read(path, wide=True, missing=0)
    assert entries(fastmf.read(path, wide=True, missing=0, user="")) == numbered
    assert fastmf.read(np.tile(RATINGS, (100, 1)), wide=True, missing=0).user_ids[-1] == 1499


def test_a_first_column_that_tallies_the_ratings_is_no_item(write, entries):
    tallied = np.c_[np.count_nonzero(RATINGS, axis=1), np.where(RATINGS, RATINGS, 99)]
    path = write(pd.DataFrame(tallied).to_csv(header=False, index=False))
    assert entries(fastmf.read(path, wide=True, missing=99)) == expected(np.arange(15), np.arange(8))


def test_zeros_stay_ratings_unless_they_are_missing():
    data = fastmf.read(frame("names"), wide=True)
    assert len(data) == RATINGS.size
    assert "0 is taken as a rating" in data.summary()


def test_a_bad_cell_names_its_line(write):
    with pytest.raises(ValueError, match="line 3: 'good' is not a number"):
        fastmf.read(write("user,a,b\nann,1,2\nbo,3,good\n"), wide=True)


def test_a_store_is_made_from_a_wide_table(write, entries, tmp_path):
    store = fastmf.prepare(write(frame("numbers").to_csv()), tmp_path / "store", wide=True, missing=0)
    assert entries(store.load()) == expected(*LABELS["numbers"])


@pytest.mark.parametrize("text", ["a,user,b\n1,ann,2\n1,Total,2\n", "user,a,Total\nann,1,1\n"])
def test_totals_are_neither_a_user_nor_an_item(text, write):
    with pytest.raises(ValueError, match="'Total' is no"):
        fastmf.read(write(text), wide=True)


def test_a_frame_of_three_items_is_not_taken_for_triples():
    table = pd.DataFrame(RNG.integers(1, 6, (30, 3)), columns=["Alien", "Heat", "Up"])
    with pytest.raises(ValueError, match="users × items table"):
        fastmf.read(table)
    assert fastmf.read(table, wide=True).shape == (30, 3)


def test_what_pandas_pivots_is_read_back(entries):
    log = pd.DataFrame(expected(*LABELS["numbers"]), columns=["who", "what", "stars"])
    data = fastmf.read(log.pivot_table(["stars"], "who", "what"), wide=True)
    assert entries(data) == expected(*LABELS["numbers"])
    assert fastmf.read(pd.crosstab(log["who"], log["what"]) > 0, wide=True, missing=0).is_implicit
