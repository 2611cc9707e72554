import json
from pathlib import Path

import fastmf


def test_json_is_the_librarys_dictionary(run, model):
    assert json.loads(run("evaluate m test.csv --json -k 5").stdout) == fastmf.evaluate(
        model, "test.csv", k=5
    )


def test_the_table_has_the_baseline_beside_each_metric(run, model):
    results = fastmf.evaluate(model, "test.csv")
    _, line = run("evaluate m test.csv --metric rmse").output.splitlines()
    assert line.split() == [
        "rmse",
        f"{results['rmse']:.4f}",
        f"{results['baseline_rmse']:.4f}",
        "biases",
        "alone",
    ]


def test_training_rows_are_called_what_they_are(run, model):
    assert "100.0% of these pairs were in the fit" in run("evaluate m train.csv").stderr


def test_seen_stands_in_for_a_model_saved_without_it(run):
    run("train train.csv -o with --rank 2")
    run("train train.csv -o without --rank 2 --no-seen")
    assert "ndcg" not in run("evaluate without test.csv").stdout
    assert run("evaluate without test.csv --seen train.csv").stdout == run("evaluate with test.csv").stdout


def test_a_report_comes_with_the_same_results(run, model):
    assert run("evaluate m test.csv --report page.html").stdout == run("evaluate m test.csv").stdout
    assert "<h1>m on test.csv</h1>" in Path("page.html").read_text("utf-8")


def test_the_report_shows_examples_with_their_names(run, error, model):
    with open("titles.csv", "w") as file:
        file.write("movie,title\n" + "".join(f"{item},Film {item}\n" for item in model.item_ids_))
    run("evaluate m test.csv --report page.html --examples 2 --names titles.csv")
    with open("page.html", encoding="utf-8") as file:
        assert file.read().count("Film ") > 40
    assert "--report" in error("evaluate m test.csv --examples 2")


def test_the_summary_says_how_each_feature_was_used(run, model):
    with open("films.csv", "w") as file:
        file.write(
            "movie,title,code\n" + "".join(f"{at:03},Film of kind{at % 90},x{at}\n" for at in range(300))
        )
    uses = "item features: code: unused, as its values are all the same or never recur; title: 90 words\n"
    assert uses in run("train train.csv -o f --item-features films.csv --holdout 0 --rank 2").stderr
    assert uses in run("info f").stdout
