import numpy as np
import pytest

import fastmf
from fastmf.evaluation.verdict import Verdict, verdict
from fastmf.selection.holdout import held_out
from tests.samples import clicks, planted, split


def judged(model, test, **choices):
    holdout = held_out(fastmf.read(test), model._fitted, 1, exclude_seen=True)
    return verdict(model._fitted.scorer, holdout, fastmf.evaluate(model, test, **choices))


@pytest.mark.parametrize(("method", "metric"), [("ALS", "rmse"), ("ALS", "mae"), ("ImplicitALS", "ndcg@10")])
def test_the_interval_is_that_of_resampling_the_users(method, metric):
    train, test = split(planted() if method == "ALS" else clicks())
    model = getattr(fastmf, method)(6).fit(train)
    found = judged(model, test, metrics=metric)
    users, rng, differences = np.unique(test["user"]), np.random.default_rng(0), []
    for _ in range(200):  # Random halves vary about the whole as new samples of the whole would.
        half = np.isin(test["user"], rng.permutation(users)[::2])
        results = fastmf.evaluate(
            model, {name: column[half] for name, column in test.items()}, metrics=metric
        )
        differences.append(results[metric] - results[f"baseline_{metric}"])
    assert found.margin == pytest.approx(1.96 * np.std(differences), rel=0.15)
    assert str(found).startswith("The model is better than its best baseline")


def test_a_rating_model_is_judged_by_its_error_and_coverage_judges_nothing():
    train, test = split(planted())
    model = fastmf.ALS(3).fit(train)
    assert judged(model, test).metric == "rmse"
    assert judged(model, test, metrics="coverage") is None


@pytest.mark.parametrize(
    ("metric", "margin", "words"),
    [("ndcg@10", 0.01, "better than"), ("rmse", 0.01, "worse than"), ("rmse", 0.06, "not clearly different")],
)
def test_the_words_follow_the_interval(metric, margin, words):
    sentence = str(Verdict(metric, "popularity", 0.25, 0.2, margin, 100))
    assert words in sentence
    assert f"+0.05 (+25.0%), with a 95% interval from {0.05 - margin:+.3g}" in sentence
