"""Inputs on which libraries of this kind are known to fail, given to the command with every method."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import fastmf
from tests.samples import clicks, planted, split

RATING_METHODS = ["bayesian", "als", "sgd"]
every_method = pytest.mark.parametrize("method", [*RATING_METHODS, "implicit"])
every_rating_method = pytest.mark.parametrize("method", RATING_METHODS)
TRAIN, TEST = (pd.DataFrame(part) for part in split(planted(80, 60)))
MATRIX_MARKET = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def train(run, method):
    """Trains the model m on a text, a frame or a sparse matrix, and gives it."""

    def train(data, options=""):
        if isinstance(data, str):
            Path(name := "in.csv").write_text(data)
        elif isinstance(data, pd.DataFrame):
            data.to_csv(name := "in.csv", index=False)
        else:
            sp.save_npz(name := "in.npz", data)
        run(f"train {name} -o m --method {method} {options}")
        return fastmf.load("m")

    return train


@pytest.fixture
def measured(run):
    def measured(frame, metric):
        frame.to_csv("held.csv", index=False)
        return json.loads(run(f"evaluate m held.csv --json --metric {metric}").stdout)[metric]

    return measured


def numbers(rows, name="prediction"):
    return np.array([float(row[name]) for row in rows])


@every_rating_method
def test_ratings_on_any_scale_are_predicted_as_well(train, measured):
    errors = []
    for scale, shift in [(1, 0), (5, 0), (1, 1e6), (1e-5, 0), (1, -100)]:
        train(TRAIN.assign(rating=TRAIN.rating * scale + shift))
        errors.append(measured(TEST.assign(rating=TEST.rating * scale + shift), "rmse") / scale)
    assert errors[0] < 0.7 * TEST.rating.std()
    assert errors == pytest.approx(errors[:1] * 5, rel=0.01)


@pytest.mark.parametrize("command", ["train", "tune"])
def test_a_step_that_diverges_is_named_and_no_model_is_written(error, command):
    message = error(f"{command} train.csv -o m --method sgd --learning-rate 1000 --regularization 0.01")
    assert "--learning-rate" in message
    assert not Path("m").exists()


@every_method
@pytest.mark.parametrize("matrix", [np.eye(10), np.full((15, 10), 4.0), [[3.5]]], ids=["eye", "equal", "one"])
def test_degenerate_data_gives_sensible_predictions(train, rows, method, matrix):
    model = train(matrix := sp.coo_array(matrix), "--rank 15 --epochs 100")
    assert np.isfinite(np.r_[model.user_factors_, model.item_factors_]).all()
    wanted = pytest.approx(0.7, abs=0.4) if method == "implicit" else pytest.approx(matrix.data[0])
    assert all(prediction == wanted for prediction in numbers(rows("predict m in.npz")))


@pytest.mark.parametrize("method", ["als", "sgd", "implicit"])
def test_without_a_penalty_a_user_with_fewer_ratings_than_the_rank_is_fitted(train, rows, method):
    data = pd.concat([TRAIN, pd.DataFrame({"user": 999, "item": [1, 2], "rating": [10.5, 13.5]})])
    model = train(data, "--rank 8 --regularization 0 --epochs 100" + " --alpha 100" * (method == "implicit"))
    assert np.isfinite(np.r_[model.user_factors_, model.item_factors_]).all()
    wanted = [1, 1] if method == "implicit" else [10.5, 13.5]
    assert numbers(rows("predict m in.csv"))[-2:] == pytest.approx(wanted, abs=0.3)


@every_method
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"3,4,-inf,1", "inf"),
        (b"3,4,5,-1", "negative"),
        (b"3,4,good,1", "'good' is not a number"),
        (b"3,,5,1", "item id is empty"),
        (b"3,4", "expected 4 fields"),
        (b"3,\x81,5,1", "UTF-8"),
    ],
)
def test_a_bad_row_is_named_with_its_line_and_the_cause(error, method, row, cause):
    Path("in.csv").write_bytes(b"user,item,rating,weight\n" + b"1,2,3,1\n" * 20 + row + b"\n5,6,1,1\n")
    message = error(f"train in.csv -o m --method {method}")
    assert "in.csv, line 22" in message
    assert cause in message


@pytest.mark.parametrize(
    "line", ["evaluate m", "predict m", "fold-in m -o n", "recommend m --seen", "tune", "prepare -o store"]
)
def test_no_command_passes_over_a_bad_row(error, model, line):
    Path("in.csv").write_text("user,movie,rating\n1,100,3\n2,,4\n")
    assert "in.csv, line 3: the item id is empty" in error(f"{line} in.csv")


@every_method
@pytest.mark.parametrize("command", ["train", "tune"])
def test_a_bad_parameter_is_named_before_the_file_is_read(error, method, command):
    Path("empty.csv").touch()
    for option in ("--rank 0", "--epochs 0", "--regularization -1", "--regularization nan"):
        assert option.split()[0] in error(f"{command} empty.csv -o m --method {method} {option}")
    assert "--rank" in error(f"{command} empty.csv -o m --rank 0")


@pytest.mark.parametrize("line", ["train -o m", "tune --cv 2", "prepare -o store"])
def test_a_negative_count_is_refused(error, line):
    Path("in.csv").write_text("user,item,plays\n1,2,3\n4,5,-6\n7,8,9\n")
    assert "negative" in error(f"{line} in.csv")


@every_method
def test_empty_rows_and_columns_are_finite_and_never_recommended(train, rows):
    train(sp.coo_array((TRAIN.rating, (TRAIN.user + 1, TRAIN.item + 1)), (83, 63)), "--rank 4")
    lists = rows("recommend m -n 99")
    assert np.isfinite(numbers(lists, "score")).all()
    assert set(numbers(lists, "user")) == set(range(83))
    assert set(numbers(lists, "item")) == set(range(1, 61))


@pytest.mark.parametrize("method", ["implicit"])
def test_play_counts_up_to_a_million_do_no_harm(train, measured):
    seen, held = (pd.DataFrame(part) for part in split(clicks()))
    train(seen.assign(plays=1))
    plain = measured(held, "ndcg@10")
    train(seen.assign(plays=(1e6 ** np.random.default_rng(0).random(len(seen))).round()))
    assert measured(held, "ndcg@10") > 0.98 * plain


@every_method
def test_a_broken_matrix_is_refused(error, method):
    whole = {"format": "csr", "shape": [2, 2], "data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 1, 2]}
    for change in ({"indices": [1, 2]}, {"indices": [-1, 0]}, {"indptr": [0, 5, 2]}, {"indptr": [1, 2, 3]}):
        np.savez("in.npz", **whole | change)
        assert " ind" in error(f"train in.npz -o m --method {method}")
    for entry in ("0 1 4", "3 1 4"):
        Path("in.mtx").write_text(f"{MATRIX_MARKET}2 2 1\n{entry}\n")
        assert "in.mtx" in error(f"train in.mtx -o m --method {method}")


@every_method
def test_a_repeated_pair_and_a_stored_zero_mean_what_the_method_says(train, rows, method):
    matrix = sp.coo_array(([4.0, 5.0, 0.0, 2.0], ([0, 0, 1, 2], [0, 0, 1, 1])))
    merged = "0,0,9\n2,1,2\n1,1,0\n" if method == "implicit" else "0,0,5\n1,1,0\n2,1,2\n"
    wanted = train(merged).user_factors_
    for data in (matrix, "0,0,4\n0,0,5\n1,1,0\n2,1,2\n"):
        np.testing.assert_array_equal(train(data).user_factors_, wanted)
        assert (1 in numbers(rows("recommend m 1"), "item")) == (method == "implicit")


@every_method
@pytest.mark.parametrize(
    "ids",
    [["007", "7"], [str(2**53), str(2**53 + 1), str(2**64 - 1)], ["-1", str(10**12)], ["NA", "null", "nan"]],
    ids=" ".join,
)
def test_ids_stay_distinct_and_come_back_as_given(train, rows, ids):
    pairs = [(user, item) for user in ids for item in ids]
    train("user,item,rating\n" + "".join(f"{u},{i},{at + 1}\n" for at, (u, i) in enumerate(pairs)))
    assert [(row["user"], row["item"]) for row in rows("predict m in.csv --unknown error")] == pairs
    lists = rows(f"recommend m --keep-seen --unknown error -- {' '.join(ids)}")
    assert sorted((row["user"], row["item"]) for row in lists) == sorted(pairs)


def test_a_text_id_after_100_000_numeric_ones_is_kept(run, rows):
    Path("in.csv").write_text("".join(f"{at},{at % 9},{at % 5}\n" for at in range(100_000)) + "x,1,2\n")
    run("train in.csv -o m --method als --rank 1 --regularization 1 --epochs 1 --holdout 0")
    assert [row["user"] for row in rows("recommend m x 99999 -n 1 --unknown error")] == ["x", "99999"]


@every_method
def test_an_id_out_of_range_is_unknown_and_one_of_another_type_an_error(train, rows, error):
    model = train(TRAIN, "--rank 2 --epochs 2")
    assert model.user_ids_.dtype == model.item_ids_.dtype == np.int64
    Path("pairs.csv").write_text("-1,0\n80,0\n5000,0\n79,0\n")
    *unknown, last = numbers(rows("predict m pairs.csv"))
    assert len({*unknown}) == 1
    assert last != unknown[0]
    assert "does not know the user -1" in error("predict m pairs.csv --unknown error")
    Path("pairs.csv").write_text("1,2\nann,2\n")
    assert "is text, but the model's user ids are integers" in error("predict m pairs.csv")


def test_every_form_of_a_file_gives_the_same_model(run):
    frame = TRAIN.round(1).assign(time=1_700_000_000 + 3600 * np.arange(len(TRAIN)))
    clean, bare = frame.to_csv(index=False), frame.to_csv(index=False, header=False)
    texts = [
        clean,
        bare,
        *(bare.replace(",", delimiter) for delimiter in ("\t", "  ", "::")),
        frame.to_csv(index=False, sep=";", decimal=","),
        frame.to_csv(index=False, quoting=1),
        "\ufeff" + clean.replace("\n", "\r\n"),
        "Ratings of 2024\n\n" + clean.replace("\n", "\n\n", 5),
        frame.assign(time=pd.to_datetime(frame.time, unit="s")).to_csv(index=False),
    ]
    for at, text in enumerate(texts):
        Path(f"in.{at}").write_bytes(text.encode())
    Path("in.gz").write_bytes(gzip.compress(clean.encode()))
    frame.astype({"user": "category", "item": "Int16"}).to_parquet("in.parquet")
    sp.save_npz("in.npz", matrix := sp.csr_array((frame.rating, (frame.user, frame.item))))
    scipy.io.mmwrite("in.mtx", matrix)
    wanted = fastmf.BayesianALS(2, epochs=2).fit(frame).predict(TEST)
    paths = list(Path().glob("in.*"))
    assert len(paths) == 14
    for path in paths:
        run(f"train {path} -o m --rank 2 --epochs 2 --holdout 0")
        np.testing.assert_array_equal(fastmf.load("m").predict(TEST), wanted, str(path))


@every_method
def test_a_row_with_an_empty_rating_is_counted_and_is_no_entry(run, rows, method):
    Path("in.csv").write_text("user,item,rating\n1,7,4\n1,8,\n2,8,3\n")
    assert "1 rows without a value" in run(f"train in.csv -o m --method {method}").stderr
    assert [row["item"] for row in rows("recommend m 1")] == ["8"]


def test_paths_and_column_names_are_only_names(run, rows):
    name, column = "it's [a]*.csv", "x'); DROP TABLE t; --"
    Path(name).write_text(f'"{column}",*,rating\n7,1,4\n8,2,3\n')
    Path("it's a.csv").write_text("not this one")
    run(f'train "{name}" -o "[m]*" --item "{column}" --user "*"')
    assert [row["item"] for row in rows(f'predict "[m]*" "{name}"')] == ["7", "8"]


@every_method
def test_long_lists_hold_every_unseen_item_and_no_other(train, rows):
    train(TRAIN, "--rank 2 --epochs 2")
    unseen = set(TRAIN.item) - set(TRAIN.item[TRAIN.user == 3])
    assert sorted(numbers(rows("recommend m 3 -n 1000000000000"), "item")) == sorted(unseen)


@every_method
def test_ranking_metrics_are_the_textbooks_on_the_lists_that_recommend_gives(train, rows, measured):
    train(TRAIN, "--rank 2 --epochs 2")
    first_five = numbers(rows("recommend m 3 -n 5"), "item").astype(int)
    held = pd.DataFrame({"user": 3, "item": first_five[[0, 2, 4]], "rating": 12})  # Hit, miss, hit, miss.
    ndcg = (1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2)
    for name, wanted in {"precision": 2 / 4, "recall": 2 / 3, "ndcg": ndcg, "map": (1 + 2 / 3) / 3}.items():
        assert measured(held, f"{name}@4") == pytest.approx(wanted)


@pytest.mark.parametrize(
    "line",
    [
        "info m",
        "evaluate m test.csv",
        "predict m test.csv",
        "recommend m",
        "similar m",
        "fold-in m test.csv -o n",
        "export m -o n",
        "train test.csv --init m -o n",
    ],
)
def test_a_truncated_altered_or_newer_model_file_is_refused(error, model, line):
    whole = Path("m").read_bytes()
    for content, cause in [
        (whole[:-9], "cut short"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "altered"),
        (whole.replace(b'"version":"2"', b'"version":"9"'), "newer fastmf"),
    ]:
        Path("m").write_bytes(content)
        assert cause in error(line)


def regression(run, X, y, options=""):
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet("in.parquet")
    result = json.loads(run(f"regress in.parquet --target y --json {options}").stdout)
    return np.array([term["coefficient"] for term in result["terms"]]), result["rank"]


def test_dependent_columns_get_their_rank_and_the_shortest_solution(run):
    rng = np.random.default_rng(0)
    for X, rank in [(np.c_[np.ones(30), np.eye(3)[np.arange(30) % 3]], 3), (rng.normal(size=(4, 9)), 4)]:
        found = regression(run, X, y := rng.normal(size=len(X)), "--no-intercept")
        assert found == (pytest.approx(np.linalg.pinv(X) @ y), rank)


def test_every_coefficient_is_right_for_many_float32_rows_in_mixed_units(run):
    X = (np.random.default_rng(0).normal(1, 0.1, (500_000, 2)) * [1e7, 1]).astype(np.float32)
    assert regression(run, X, 3 + X @ [2e-7, -5.0])[0] == pytest.approx([3, 2e-7, -5], rel=1e-9, abs=0)


@pytest.mark.parametrize("cell", ["nan", "inf"])
def test_a_regression_names_a_cell_that_is_not_finite(error, cell):
    Path("in.csv").write_text(f"x,y\n1,2\n{cell},3\n4,5\n")
    assert "'x'" in error("regress in.csv --target y")
