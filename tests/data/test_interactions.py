from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import fastmf
from fastmf.data.read.reading import as_interactions

# Each takes a pair's (time, position, value, weight), sorted, and gives its value and weight.
RULES = {
    "last": lambda rows: rows[-1][2:],
    "first": lambda rows: rows[0][2:],
    "max": lambda rows: max(sorted(rows, key=lambda row: row[1]), key=lambda row: row[2])[2:],
    "sum": lambda rows: (sum(row[2] for row in rows), np.mean([row[3] for row in rows])),
    "mean": lambda rows: np.average([r[2] for r in rows], weights=[r[3] for r in rows], returned=True),
}


def one_pair(values, default="last", **options):
    columns = {"user": [1] * len(values), "item": [1] * len(values), "rating": values}
    return fastmf.read(columns | options).to_matrix(default, 1).by_user.values.tolist()


@pytest.mark.parametrize("rule", RULES)
def test_repeated_pairs_are_merged_by_the_rule(rule, ratings):
    pairs = defaultdict(list)
    for position, (user, item, value, weight, time) in enumerate(zip(*ratings.values(), strict=True)):
        pairs[user, item].append((time, position, value, weight))
    expected = [(*pair, *RULES[rule](sorted(rows))) for pair, rows in sorted(pairs.items())]
    matrix = fastmf.read(ratings, duplicates=rule).to_matrix("last", 2)
    rows = matrix.by_user
    users, items = np.repeat(matrix.users.to_numpy(), rows.counts), matrix.items.to_numpy()[rows.indices]
    np.testing.assert_allclose(np.c_[users, items, rows.values, rows.weights], expected, rtol=1e-6)


def test_ratings_keep_the_latest_and_counts_add_up():
    assert one_pair([4, 5]) == [5]
    assert one_pair([4, 5], time=[2, 1]) == [4]
    assert one_pair([4, 5], time=[2.5, 1.5]) == one_pair([4, 5], time=np.float32([2, 1])) == [4]
    assert one_pair([3, 4, 5], time=[None, 1, None]) == [4]
    assert one_pair([4, 5], "sum") == [9]


def test_a_zero_is_a_rating_but_no_interaction():
    assert one_pair([0]) == [0]
    assert one_pair([0, 0], "sum") == []


def test_a_negative_count_names_the_first_bad_row():
    with pytest.raises(ValueError, match="-2 in row 1"):
        one_pair([1, -2, -3], "sum")


def test_a_sum_that_overflows_is_refused():
    with pytest.raises(ValueError, match="too large"):
        one_pair([3e38, 3e38], "sum")


def test_the_error_rule_names_the_pair():
    data = fastmf.read([("a", 1, 4), ("b", 1, 4), ("a", 1, 5)], duplicates="error")
    with pytest.raises(ValueError, match="user 'a' and item 1 appear again in row 2"):
        data.to_matrix("last", 1)
    assert len(data.take([0, 1]).to_matrix("last", 1).by_user.values) == 2


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0, 1e-4), (-9, 1), (1e6, 1), (1e9, 1), (-1e9, 1)])
def test_the_spread_of_values_survives_float32(shift, scale):
    values = shift + scale * np.random.default_rng(0).uniform(1, 5, 50)
    matrix = fastmf.read({"user": range(50), "item": range(50), "rating": values}).to_matrix("last", 1)
    assert (matrix.origin != 0) == (abs(shift) > 100)
    assert np.abs(matrix.by_user.values.astype(float) + matrix.origin - values).max() < 1e-6 * scale


def test_a_random_split_draws_one_number_per_entry():
    data = fastmf.read(np.c_[np.arange(500)[::-1], np.arange(500) % 7, np.arange(500)])
    train, test = data.split(0.2, random_state=3)
    held = np.random.default_rng(3).random(500) < 0.2
    assert (train.values.tolist(), test.values.tolist()) == (
        np.where(~held)[0].tolist(),
        np.where(held)[0].tolist(),
    )
    assert train.shape == test.shape == data.shape


def pairs_of(data):
    return set(zip(data.user_codes.tolist(), data.item_codes.tolist(), strict=True))


@pytest.mark.parametrize("by", ["random", "user"])
def test_a_split_keeps_each_pair_on_one_side(by, ratings):
    data = fastmf.read(ratings)
    train, test = data.split(0.25, by)
    assert len(train) + len(test) == len(data)
    assert not pairs_of(train) & pairs_of(test)
    assert len(pairs_of(test)) / len(pairs_of(data)) == pytest.approx(0.25, abs=0.01)


def test_a_split_by_user_takes_a_share_of_each_and_leaves_one():
    counts = np.arange(1, 80)
    users = np.repeat(counts, counts)
    train, test = fastmf.read(np.c_[users, np.arange(len(users))]).split(0.8, "user")
    assert np.abs(np.bincount(test.user_codes) - 0.8 * counts).max() < 1
    assert np.bincount(train.user_codes).min() == 1


def test_a_split_by_user_favours_none_of_a_users_rows():
    test = fastmf.read(np.c_[np.arange(20_000) // 5, np.arange(20_000) % 5]).split(0.4, "user")[1]
    np.testing.assert_allclose(np.bincount(test.item_codes) / 4000, 0.4, atol=0.03)


@pytest.mark.parametrize("by", ["random", "user", "time"])
def test_a_split_keeps_each_rows_cells_together(by, ratings, entries):
    data = fastmf.read(ratings | {"rating": ratings["rating"] / 3, "time": ratings["time"] * 10**12})
    train, test = data.split(0.3, by)
    assert sorted(entries(train) + entries(test)) == sorted(entries(data))
    assert [len(part) for part in data.take([]).split(0.3, by)] == [0, 0]


@pytest.mark.parametrize("default", ["last", "sum"])
@pytest.mark.parametrize("lowest", [0, 1, 1e9])
def test_ordered_entries_give_the_matrix_that_shuffled_ones_do(lowest, default, assert_same_rows):
    rng, n = np.random.default_rng(0), 150_000
    users, items = np.divmod(np.sort(rng.choice(10**6, n, replace=False)) ** 2 // 10**4 + np.arange(n), 3000)
    columns = {
        "user": users,
        "item": items,
        "rating": lowest + rng.integers(5, size=n),
        "weight": rng.random(n),
    }
    data = fastmf.read(columns)
    data = data.take((data.user_codes % 7 > 1) & (data.user_codes < data.shape[0] - 3))  # Leaves empty rows.
    ordered, shuffled = (d.to_matrix(default, 2) for d in (data, data.take(rng.permutation(len(data)))))
    assert ordered.origin == shuffled.origin
    assert_same_rows(ordered.by_user, shuffled.by_user)


def test_a_split_by_time_holds_out_the_latest():
    columns = {"user": range(5), "item": range(5), "time": [5, 1, 4, 2, 4]}
    assert fastmf.read(columns).split(0.4, "time")[1].user_codes.tolist() == [0, 4]
    with pytest.raises(ValueError, match="needs a time column"):
        fastmf.read(columns, time=False).split(0.4, "time")


@pytest.mark.parametrize("options", [{"fraction": 0}, {"fraction": 1}, {"by": "item"}])
def test_a_bad_split_names_the_parameter(options, ratings):
    with pytest.raises(ValueError, match=next(iter(options))):
        fastmf.read(ratings).split(**options)


def test_folds_share_out_the_pairs_equally(ratings):
    data = fastmf.read(ratings)
    folds = data.folds(3, 0)
    sizes = [len(pairs_of(data.take(folds == fold))) for fold in range(3)]
    assert sum(sizes) == len(pairs_of(data))
    assert max(sizes) - min(sizes) <= 1


def test_a_borrowed_frame_gives_the_same_matrix(small_pieces, assert_same_rows):
    rng, n = np.random.default_rng(0), 300_000
    frame = pd.DataFrame(rng.integers(1, 2000, (n, 3)), columns=["user", "item", "rating"]).copy()
    frame["time"] = rng.integers(10**9, size=n).astype("datetime64[s]")
    expected = fastmf.read(frame).to_matrix("last", 2)
    matrix = as_interactions(frame, borrow=True).to_matrix("last", 2)
    assert_same_rows(matrix.by_user, expected.by_user)
