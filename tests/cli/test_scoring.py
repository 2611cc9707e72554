from pathlib import Path

import pyarrow.parquet as pq
import pytest

import fastmf
from tests.logs import write_shop_files


def column(rows, name, kind=str):
    return [kind(row[name]) for row in rows]


def test_predict_keeps_the_rows_order_and_the_models_id_types(rows, model):
    Path("pairs.csv").write_text("user,movie\n5,101\n2,100\n5,101\n9999,100\n")
    printed = rows("predict m pairs.csv")
    assert column(printed, "user", int) == [5, 2, 5, 9999]
    assert column(printed, "prediction", float) == list(model.predict([5, 2, 5, 9999], ["101", "100"] * 2))


def test_std_is_for_bayesian_models(rows, error, model):
    assert "--std needs" in error("predict m test.csv --std")
    (bayesian := fastmf.BayesianALS(rank=2).fit("train.csv")).save("b")
    spread = bayesian.predict("test.csv", return_std=True)[1]
    assert column(rows("predict b test.csv --std"), "std", float) == list(spread)


def test_recommend_writes_everyones_lists(run, model):
    assert run("recommend m -n 3 -o top.parquet").output == ""
    assert pq.read_table("top.parquet") == model.recommend(n=3)


def test_users_come_from_the_command_line_or_a_file(rows, model):
    Path("users.txt").write_text("7\n3\n")
    assert rows("recommend m 7 3") == rows("recommend m --ids users.txt")
    assert column(rows("recommend m 7 3"), "item") == model.recommend([7, 3])["item"].to_pylist()


def test_allow_deny_and_seen_restrict_the_lists(rows, model):
    Path("allow.txt").write_text("100\n101\n102\n")
    Path("deny.txt").write_text("101\n")
    Path("seen.csv").write_text("9999,102\n")
    printed = rows("recommend m 9999 --allow allow.txt --deny deny.txt --seen seen.csv")
    assert column(printed, "item") == ["100"]
    assert len(rows("recommend m 7 -n 999")) < len(rows("recommend m 7 -n 999 --keep-seen")) == 300


def test_a_basket_needs_no_user(rows):
    (model := fastmf.ImplicitALS(rank=4).fit("train.csv")).save("clicks")
    wanted = model.recommend_for(["100", "101"], n=4)["item"].to_pylist()
    Path("deny.txt").write_text(wanted[0])
    assert column(rows("recommend clicks --basket 100 101 -n 3 --deny deny.txt"), "item") == wanted[1:]


def test_similar_compares_items_or_users(rows, model):
    assert column(rows("similar m 100"), "neighbor") == model.similar_items(["100"])["neighbor"].to_pylist()
    wanted = model.similar_users([100])["neighbor"].to_pylist()
    assert column(rows("similar m 100 --users"), "neighbor", int) == wanted


def test_rules_for_each_user_and_groups_come_from_files(rows, model):
    best = model.recommend([7, 3], 1)["item"].to_pylist()
    Path("optouts.csv").write_text(f"user,movie\n7,{best[0]}\n")
    groups = {item: item[-1] for item in model.item_ids_}
    Path("groups.csv").write_text("movie,brand\n" + "".join(f"{item},{groups[item]}\n" for item in groups))
    printed = column(rows("recommend m 7 3 --deny optouts.csv --groups groups.csv --per-group 1"), "item")
    wanted = model.recommend([7, 3], deny={7: best[:1]}, groups=groups, per_group=1)
    assert printed == wanted["item"].to_pylist()
    assert (printed[0] != best[0], printed[10] == best[1], len(printed)) == (True, True, 20)


def test_an_audience_leaves_out_denied_users(rows, model):
    wanted = model.recommend_users(["100"], 4)["user"].to_pylist()
    Path("deny.txt").write_text(f"{wanted[0]}\n")
    assert column(rows("recommend m --audience 100 -n 3 --deny deny.txt"), "user", int) == wanted[1:]


def test_a_file_that_is_named_like_an_item_is_a_file(rows, model):
    Path("100").write_text("101\n")
    assert column(rows("recommend m 9999 --allow 100"), "item") == ["101"]


def test_similar_takes_rules(rows, model):
    Path("allow.txt").write_text("101\n102\n")
    assert sorted(column(rows("similar m 100 --allow allow.txt"), "neighbor")) == ["101", "102"]
    assert rows("similar m 100 --min-users 9999") == []


def test_names_stand_beside_the_ids_and_stay_text(rows, model):
    Path("titles.csv").write_text("year,movie,title\n1995,007,=1+1\n1995,007,Other\n1996,100,1917\n")
    Path("people.csv").write_text("user,full name\n5,Ann\n")
    Path("pairs.csv").write_text("user,movie\n5,007\n9999,100\n2,101\n")
    printed = rows("predict m pairs.csv --names titles.csv --names people.csv")
    assert list(printed[0]) == ["user", "user_name", "item", "item_name", "prediction"]
    assert column(printed, "item_name") == ["'=1+1", "1917", ""]
    assert column(printed, "user_name") == ["Ann", "", ""]
    Path("allow.txt").write_text("100\n")
    assert rows("similar m 007 --allow allow.txt --names titles.csv")[0]["neighbor_name"] == "1917"
    assert rows("recommend m 9999 --allow allow.txt --names titles.csv")[0]["item_name"] == "1917"


def test_explain_goes_by_the_files_or_says_that_it_cannot(run, rows, model):
    wanted = model.explain(7, "100", "train.csv", n=3)
    assert column(rows("explain m 7 100 train.csv -n 3"), "item") == wanted["item"].to_pylist()
    assert "predictions stand for the ratings" in run("explain m 7 100").stderr


def test_a_reason_without_an_item_has_neither_value_nor_name(run, rows):
    write_shop_files()
    run("train orders.csv -o shop --holdout 0")
    reasons = rows("explain shop 10 S12 -n 100 --names products.csv")
    assert {bool(item) for item in column(reasons, "item")} == {False, True}
    for name in ("item_name", "value"):
        assert list(map(bool, column(reasons, name))) == list(map(bool, column(reasons, "item")))


def test_export_writes_both_tables(run, model):
    run("export m -o vectors")
    assert [len(pq.read_table(f"vectors/{name}.parquet")) for name in ("users", "items")] == [
        len(model.user_ids_),
        len(model.item_ids_),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend m ann", "'ann' is text, but the model's user ids are integers"),
        ("recommend m 9999 --unknown error", "does not know the user 9999"),
        ("recommend m 1 --ids test.csv", "not both"),
        ("recommend m --basket", "--basket needs item ids"),
        ("recommend m --basket 7 --unknown error", "does not know the item '7'"),
        ("recommend m --seen test.csv --keep-seen", "contradict"),
        ("recommend m --per-group 2", "--per-group must go with --groups"),
        ("recommend m --audience 7", "does not know the item '7'"),
        ("recommend m --basket 100 --deny test.csv", "--deny must be a list of items"),
        ("explain m 9999 100", "does not know the user 9999"),
        ("similar m 7", "does not know the item '7'"),
        ("predict test.csv m", "not a fastmf model"),
        ("predict m absent.csv", "does not exist"),
    ],
)
def test_a_mistake_is_one_line(error, model, line, message):
    assert message in error(line)
