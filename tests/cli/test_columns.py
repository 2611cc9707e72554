"""A file given beside a model is read with the columns that the model was trained on."""

import json
from pathlib import Path

import pandas as pd
import pytest

import fastmf
from tests.samples import planted, split

TRAIN, TEST = (pd.DataFrame(part).assign(other=1.5) for part in split(planted(60, 60)))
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
