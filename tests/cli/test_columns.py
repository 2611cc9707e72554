"""A file given beside a model is read with the columns that the model was trained on."""

import json
import re
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import fastmf
from tests.samples import planted, split

TRAIN, TEST = (pd.DataFrame(part).assign(other=1.5) for part in split(planted(60, 60)))
RETAIL = Path(__file__).parents[3] / "shared/data/online-retail/transactions.csv.gz"
FIT = "--method als --rank 3 --regularization 2 --epochs 3"


def write(name, frame, order, header=None):
    frame[order.split()].to_csv(name, index=False, header=header.split() if header else False)


def assert_read_rightly(run, options=""):
    results = json.loads(run(f"evaluate m b.csv --json {options}").stdout)
    assert results == fastmf.evaluate(fastmf.load("m"), TEST)


@pytest.mark.parametrize("command", ["train", "tune --cv 2"])
@pytest.mark.parametrize(
    ("order", "header", "options"),
    [
        ("item user rating", None, "--user 1 --item 0"),
        ("item user rating", "a b c", "--user b --item 0"),
        ("user item other rating", None, "--value 3"),
        ("user item other rating", "user item rating taste", "--value taste"),
    ],
)
def test_the_same_layout_needs_no_options_again(run, rows, command, order, header, options):
    write("a.csv", TRAIN, order, header)
    write("b.csv", TEST, order, header)
    run(f"{command} a.csv -o m {FIT} {options}")
    model = fastmf.load("m")
    assert_read_rightly(run)
    assert [float(row["prediction"]) for row in rows("predict m b.csv")] == list(model.predict(TEST))
    unseen = model.recommend(seen=TEST)["item"].to_pylist()
    assert [int(row["item"]) for row in rows("recommend m --seen b.csv")] == unseen
    run("fold-in m b.csv -o grown")
    assert list(fastmf.load("grown").predict(TEST)) == list(model.fold_in(TEST).predict(TEST))
    assert rows("predict grown b.csv")[0]["item"] == str(TEST["item"][0])


@pytest.mark.parametrize(
    ("order", "header", "options"),
    [
        ("rating user item", "rating user item", ""),
        ("user item rating", "b a c", ""),
        ("user item rating", "a b c", "--user a --item b"),
        ("user item rating", None, "--user 0 --item 1"),
    ],
)
def test_names_and_options_go_before_the_order_of_the_training_file(run, order, header, options):
    write("a.csv", TRAIN, "item user rating", "a b c")
    write("b.csv", TEST, order, header)
    run(f"train a.csv -o m {FIT} --user b --item a")
    assert "columns: --user 'b' --item 'a' --value 'c'" in run("info m").stdout
    assert_read_rightly(run, options)


@pytest.mark.parametrize(
    ("trained", "order", "header"),
    [
        ("item user rating", "item user rating", None),
        ("item user rating", "item user rating", "x y z"),
        ("item user rating", "user item", None),
        ("other user item rating", "other user item rating", None),
    ],
)
def test_a_guess_against_the_order_of_the_training_file_is_refused(run, error, trained, order, header):
    write("a.csv", TRAIN, trained, trained)
    write("b.csv", TEST, order, header)
    run(f"train a.csv -o m {FIT}")
    for line in ("evaluate m b.csv", "predict m b.csv", "train a.csv -o n --validation b.csv"):
        assert "say which they are with --user and --item" in error(line)


def test_plain_pairs_are_read_where_nothing_speaks_against_their_order(run, rows):
    write("a.csv", TRAIN, "other user item rating")
    run(f"train a.csv -o m {FIT} --user 1 --item 2 --value 3")
    Path("pairs.csv").write_text("5,7\n")
    assert [(row["user"], row["item"]) for row in rows("predict m pairs.csv")] == [("5", "7")]


def test_a_value_that_was_guessed_is_guessed_again_with_its_checks(run, error):
    write("a.csv", TRAIN, "user item rating")
    write("b.csv", TEST.assign(other=1_700_000_000), "user item other")
    run(f"train a.csv -o m {FIT}")
    assert "not 'rmse'" in error("evaluate m b.csv --metric rmse")


def test_a_store_passes_its_columns_on(run):
    write("a.csv", TRAIN, "item user rating")
    write("b.csv", TEST, "item user rating")
    run("prepare a.csv -o store --user 1 --item 0")
    run(f"train store -o m {FIT}")
    assert_read_rightly(run)
    assert "100.0% of these pairs" in run("evaluate m store").stderr


def test_a_declined_column_and_the_rule_for_repeats_are_remembered(run, error):
    Path("a.csv").write_text("1,2,1700000000\n2,3,1700009000\n")
    Path("b.csv").write_text("5,2,1700000000\n5,2,1700009000\n")
    run("train a.csv -o m --rank 2 --value '' --duplicates error")
    assert "appear again" in error("fold-in m b.csv -o n")
    run("fold-in m b.csv -o n --duplicates sum")


def test_a_warm_start_reads_with_the_columns_and_id_types_of_its_model(run):
    Path("a.csv").write_text("007,1,4\n100,2,3\n")
    Path("b.csv").write_text("100,1,4\n101,2,3\n")
    run("train a.csv -o m --user 1 --item 0")
    run("train b.csv -o n --init m --checkpoint progress")
    assert list(fastmf.load("n").item_ids_) == ["100", "101"]


def test_a_model_from_the_library_remembers_its_columns_for_frames_files_and_commands(run):
    train, test = (
        part[["item", "user", "rating"]].set_axis(["what", "who", "y"], axis=1) for part in (TRAIN, TEST)
    )
    test.to_csv("b.csv", index=False)
    data = fastmf.read(train, user="who", item="what")
    method = fastmf.ALS(rank=3, regularization=2, epochs=3)
    expected = clone(method).fit(TRAIN, validation=TEST)
    for held in (test, "b.csv"):
        method.fit(data, validation=held).save("m")
        model = fastmf.load("m")
        assert fastmf.evaluate(model, held) == fastmf.evaluate(expected, TEST)
        assert model.score(held) == expected.score(TEST)
        assert list(model.predict(held)) == list(expected.predict(TEST))
        assert list(model.fold_in(held).predict(held)) == list(expected.fold_in(TEST).predict(TEST))
        assert model.recommend(seen=held).equals(expected.recommend(seen=TEST))
    assert_read_rightly(run)


def test_a_transposed_matrix_is_refused_in_the_library_and_the_command(run, error):
    matrix = sp.random_array((30, 12), density=0.4, format="csr", random_state=0)
    sp.save_npz("turned.npz", matrix.T)
    model = fastmf.ImplicitALS(rank=2, epochs=2).fit(matrix)
    model.save("m")
    shapes = r"\(12, 30\).*\(30, 12\)"
    for call in (partial(fastmf.evaluate, model), model.fold_in, lambda seen: model.recommend(seen=seen)):
        with pytest.raises(ValueError, match=shapes):
            call(matrix.T)
    for line in ("evaluate m turned.npz", "fold-in m turned.npz -o n", "recommend m --seen turned.npz"):
        assert re.search(shapes, error(line))


def test_a_wide_table_is_asked_about_once(run, error):
    for name, part in (("a.csv", TRAIN), ("b.csv", TEST)):
        part.pivot_table("rating", "user", "item", fill_value=0).to_csv(name)
    assert "with --wide, and --missing 0 if" in error("train a.csv -o m")
    assert f"data: {len(TRAIN):,} entries" in run(f"train a.csv -o m {FIT} --wide --missing 0").stderr
    assert json.loads(run("evaluate m b.csv --json").stdout) == pytest.approx(
        fastmf.evaluate(fastmf.load("m"), TEST)
    )


def test_quoting_and_the_encoding_are_options_that_a_model_remembers(run, error, rows):
    Path("a.tsv").write_bytes('1\t"Би" 2\t4\n2\tКино\t3\n'.encode("cp1251"))
    assert "--no-quotes" in error("train a.tsv -o m --encoding cp1251")
    assert "read as cp1251" in run(f"train a.tsv -o m {FIT} --encoding cp1251 --no-quotes").stderr
    assert [row["item"] for row in rows("predict m a.tsv --unknown error")] == ['"Би" 2', "Кино"]


@pytest.mark.parametrize("line", ["evaluate m", "fold-in m -o n", "recommend m --seen", "prepare -o store"])
def test_every_command_says_that_it_skipped_rows(run, model, line):
    Path("in.csv").write_text("user,movie,rating\n1,100,3\n,101,4\n")
    assert "1 rows without a user were skipped" in run(f"{line} in.csv").stderr


@pytest.mark.skipif(not RETAIL.exists(), reason="Online Retail is not in ../shared")
def test_a_shops_log_needs_no_options(run):
    said = run(f"train {RETAIL} -o m --method implicit --rank 4 --epochs 1 --holdout 0").stderr
    assert "406,829 entries, 4,372 users" in said
    assert "135,080 rows without a user were skipped; 8,905 returns" in said
    train, test = fastmf.read(RETAIL).split(0.1, by="time")
    assert train.times.max() <= test.times.min()
