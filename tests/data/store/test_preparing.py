import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import fastmf
from fastmf.data.read.tables import write_table
from fastmf.data.timeline import Timeline

SMALL = {"user": [1, 2], "item": [1, 1], "rating": [3, 4]}


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize(
    ("rule", "memory"), [(None, "1.6MB"), ("first", "1563 KiB"), ("mean", 1.6e6), (None, None)]
)
def test_a_store_holds_the_matrix_that_reading_gives(
    rule, memory, implicit, ratings, tmp_path, small_pieces, assert_same_rows
):
    ratings["item"] = [f"i{item}" for item in ratings["item"]]
    ratings["rating"][-5000:] *= 1.1
    ratings["rating"] += 0 if implicit else 1e9
    files = [tmp_path / "a.csv", tmp_path / "b.parquet"]
    write_table(pa.table(ratings)[:9000], files[0])
    write_table(pa.table(ratings)[9000:], files[1])
    fastmf.prepare(files, tmp_path / "store", duplicates=rule, implicit=implicit, memory=memory)
    default = "sum" if implicit else "last"
    stored = fastmf.read(tmp_path / "store").to_matrix(default, 2)
    expected = fastmf.read(files, duplicates=rule).to_matrix(default, 2)
    assert (stored.users, stored.items, stored.origin) == (expected.users, expected.items, expected.origin)
    assert_same_rows(stored.by_user, expected.by_user)
    assert_same_rows(stored.by_item, expected.by_user.transposed(2))


@pytest.mark.parametrize("value", ["rating", "quantity"])
@pytest.mark.parametrize("memory", ["2MB", None])
def test_a_store_holds_the_timeline_that_reading_gives(value, memory, tmp_path, small_pieces):
    rng = np.random.default_rng(0)
    users, items, times, values = rng.integers([[300], [200], [50], [6]], size=(4, 30_000))
    times = np.where(rng.random(len(times)) < 0.01, np.nan, times + users)
    log = {"user": users, "item": items, value: values - 1, "time": times}
    store, data = fastmf.prepare(log, tmp_path, memory=memory), fastmf.read(log)
    pairs = data.to_matrix("sum" if data.is_implicit else "last", 1).by_user
    wanted = Timeline.of(data, data.is_implicit).within(pairs)
    for name in ("offsets", "items", "times"):
        np.testing.assert_array_equal(getattr(store.timeline(), name), getattr(wanted, name))
    latest, loaded = np.zeros(data.shape), store.load()
    np.maximum.at(latest, (wanted.users, wanted.items), wanted.times)
    np.testing.assert_array_equal(loaded.times, latest[loaded.user_codes, loaded.item_codes])


@pytest.mark.parametrize("timed", [False, True])
def test_the_data_stay_within_their_half_of_a_small_limit(timed, tmp_path, small_pieces):
    rows = np.random.default_rng(0).integers(2000, size=(500_000, 3 + timed))
    options = {"time": 3 if timed else None, "memory": "4MB"}
    fastmf.prepare(rows[:30_000], tmp_path / "store", **options)  # Imports would count too.
    tracemalloc.start()
    fastmf.prepare(rows, tmp_path / "store", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "1kB"}, "need at least 1 MB"),
        ({"memory": "lots"}, "such as 500MB"),
        ({"duplicates": "error"}, "user 5 and item 6 appear more than once"),
        ({"implicit": True}, "row 2 has the value -1"),
    ],
)
def test_a_refusal_leaves_nothing(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fastmf.prepare([(1, 2, 3), (5, 6, 1), (5, 6, -1)], tmp_path / "store", **options)
    assert not list(tmp_path.iterdir())


def test_an_interruption_leaves_the_earlier_store(ratings, tmp_path, monkeypatch):
    def interrupt(*arguments):
        assert [path.parent.name for path in tmp_path.glob("*/store.json")] == ["store"]
        raise KeyboardInterrupt

    fastmf.prepare(SMALL, tmp_path / "store")
    monkeypatch.setattr("fastmf.data.store.preparing.write_ids", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fastmf.prepare(ratings, tmp_path / "store")
    assert [len(fastmf.read(path)) for path in tmp_path.iterdir()] == [2]


@pytest.mark.parametrize("name", ["notes.txt", "store.json"])
def test_a_folder_with_anything_else_is_never_replaced(name, tmp_path):
    fastmf.prepare(SMALL, tmp_path)
    (tmp_path / name).write_text("mine")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(ValueError, match="left alone"):
            fastmf.prepare(SMALL, target)
    assert (tmp_path / name).read_text() == "mine"
