import threading
import time
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmf
from fastmf.backends.cpu import CpuBackend
from fastmf.data.matrix import Rows
from fastmf.evaluation import tuning


@pytest.fixture(scope="module")
def scores():
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 4)) @ rng.normal(size=(4, 120)) / 2 + rng.normal(0, 0.5, (300, 120))


@pytest.fixture(scope="module")
def ratings(scores):
    users, items = np.nonzero(np.random.default_rng(1).random(scores.shape) < 0.3)
    return fastmf.read({"user": users, "item": items, "rating": scores[users, items]})


@pytest.fixture(scope="module")
def clicks(scores):
    return fastmf.read(np.argwhere(scores > 1.2))


def separate_fits(model, data, cv, metric, **grid):
    """(settings, folds)"""
    folds = data.folds(cv)

    def score(values, held):
        fitted = replace(model, **dict(zip(grid, values, strict=True))).fit(data.take(~held))
        return fastmf.evaluate(fitted, data.take(held), metrics=metric)[metric]

    return np.array(
        [[score(values, folds == fold) for fold in range(cv)] for values in product(*grid.values())]
    )


@pytest.mark.parametrize(
    ("model", "metric", "grid"),
    [
        (fastmf.ALS(8), "rmse", {"epochs": [10, 20], "regularization": [2, 10]}),
        (fastmf.ALS(8, epochs=3), "rmse", {"regularization": [2, 10]}),
        (fastmf.ALS(8), "mae", {}),
        (fastmf.SGD(8, epochs=12), "recall@5", {"regularization": [0.01, 0.1]}),
        (fastmf.BayesianALS(epochs=5), "rmse", {"rank": [1, 8]}),
        (fastmf.ImplicitALS(8), "coverage@3", {"alpha": [1, 10]}),
    ],
)
def test_without_warm_starts_the_table_is_that_of_separate_fits(ratings, clicks, model, metric, grid):
    data = clicks if model.IMPLICIT else ratings
    result, wanted = (
        fastmf.tune(model, data, 3, metric, **grid),
        separate_fits(model, data, 3, metric, **grid),
    )
    assert result.table.column_names == [*grid, metric, f"{metric}_std"]
    assert_allclose(result.table[metric], wanted.mean(axis=1))
    assert_allclose(result.table[f"{metric}_std"], wanted.std(axis=1))
    assert result.best_score == pytest.approx((max if "@" in metric else min)(wanted.mean(axis=1)))


@pytest.mark.parametrize(
    "model",
    [
        fastmf.ALS(),
        fastmf.ALS(solver="cholesky", biases=False),
        fastmf.ImplicitALS(alpha=3),
        fastmf.ImplicitALS(alpha=3, nonnegative=True),
    ],
    ids=repr,
)
def test_warm_starts_find_the_winner_of_separate_fits(ratings, clicks, model):
    data, metric = (clicks, "ndcg@10") if model.IMPLICIT else (ratings, "rmse")
    # The first λ leaves no dimension alive.
    grid = {"rank": [2, 8], "regularization": [10, 1e4, 25, 150] if model.IMPLICIT else [3, 1e4, 12, 60]}
    result, wanted = (
        fastmf.tune(model, data, cv=3, **grid),
        separate_fits(model, data, 3, metric, **grid).mean(1),
    )
    best = wanted.argmax() if model.IMPLICIT else wanted.argmin()
    assert tuple(result.best_params.values()) == list(product(*grid.values()))[best]
    assert result.best_score == pytest.approx(wanted[best], rel=0.02)
    alive = result.table["regularization"].to_numpy() < 100
    assert_allclose(result.table[metric].to_numpy()[alive], wanted[alive], rtol=0.08)


def test_the_table_is_the_same_on_any_threads(clicks):
    one, three = (
        fastmf.tune(fastmf.ImplicitALS(8, n_threads=n), clicks, regularization=[3, 10, 30]) for n in (1, 3)
    )
    assert one.table == three.table


def test_no_fold_learns_from_another(ratings):
    noise = replace(ratings, values=np.random.default_rng(2).normal(size=len(ratings)))
    assert fastmf.tune(fastmf.ALS(32), noise, regularization=[0.1, 1, 3]).best_score > 1


def test_each_fold_is_built_once_and_warm_starts_save_most_epochs(ratings, monkeypatch):
    calls = []
    for kind, name in ((Rows, "transposed"), (CpuBackend, "solve")):
        original = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given, f=original: calls.append(f.__name__) or f(*given))
    grid = {"rank": [8, 16], "regularization": [0.5, 1, 2, 4, 8, 16]}
    fastmf.tune(fastmf.ALS(), ratings, cv=2, refit=False, **grid)
    transposed, solved = calls.count("transposed"), calls.count("solve")
    calls.clear()
    separate_fits(fastmf.ALS(), ratings, 2, "rmse", **grid)
    assert transposed == 2
    assert solved < calls.count("solve") / 2


def test_the_best_model_is_a_plain_fit_and_the_callers_is_unchanged(ratings, tmp_path):
    model = fastmf.ALS(3, epochs=2).fit(ratings)
    factors, parameters = model.user_factors_.copy(), model.get_params()
    result = fastmf.tune(model, ratings, cv=2, rank=np.array([1, 4]), regularization=3)
    assert result.best_params == {"rank": 4, "regularization": 3}
    wanted = fastmf.ALS(4, epochs=2, regularization=3).fit(ratings)
    result.best_model.save(tmp_path / "best")
    assert_array_equal(fastmf.load(tmp_path / "best").user_factors_, wanted.user_factors_)
    assert_array_equal(model.user_factors_, factors)
    assert model.get_params() == parameters
    with pytest.raises(ValueError, match="not fitted"):
        fastmf.tune(model, ratings, cv=2, refit=False).best_model.predict([1], [1])


def test_auto_may_stand_among_numbers(clicks):
    result = fastmf.tune(fastmf.ImplicitALS(8), clicks, cv=2, regularization=["auto", 5, 20], epochs=[None])
    assert result.table["regularization"].to_pylist() == ["auto", "5", "20"]
    assert min(result.table["ndcg@10"].to_pylist()) > 0.2
    assert result.best_model.alpha == "auto"


def test_a_sample_of_users_judges_rankings_nearly_as_all_do(clicks, monkeypatch):
    model = fastmf.ImplicitALS(8, alpha=3, regularization=20)
    everyone = fastmf.tune(model, clicks).best_score
    monkeypatch.setattr(tuning, "RANKED_USERS", 150)
    assert 0 < abs(fastmf.tune(model, clicks).best_score / everyone - 1) < 0.1


@pytest.mark.parametrize("verbose", [None, True])
def test_one_progress_bar_is_shown_if_asked(ratings, capsys, verbose):
    fastmf.tune(fastmf.ALS(2, verbose=verbose), ratings, cv=2, refit=False, rank=[1, 2])
    shown = capsys.readouterr().err
    assert ("4/4" in shown and "epochs" not in shown) if verbose else not shown


@pytest.mark.parametrize(
    ("model", "options", "kind", "message"),
    [
        (fastmf.ALS(), {"ranks": [1]}, ValueError, "no parameter 'ranks'"),
        (fastmf.ALS(), {"rank": []}, ValueError, "rank has no values"),
        (fastmf.ALS(), {"regularization": [1, -1]}, ValueError, "regularization"),
        (fastmf.ALS(), {"cv": 1}, ValueError, "cv must be at least 2"),
        (fastmf.ImplicitALS(), {"metric": "rmse"}, ValueError, "metric"),
        (fastmf.ALS, {}, TypeError, "model must be"),
    ],
)
def test_mistakes_are_refused_before_the_data_is_read(model, options, kind, message):
    with pytest.raises(kind, match=message):
        fastmf.tune(model, "absent.csv", **options)


def test_ctrl_c_also_ends_the_fit_of_a_fold_on_another_thread(monkeypatch):
    run, began = tuning.Search.run, threading.Event()

    def interrupted_beside_an_endless_fit(self, number, *rest):
        if number == 1:
            began.wait(60)
            time.sleep(0.05)
            raise KeyboardInterrupt
        if number == 2:
            self.models[0].epochs = 10**9
            began.set()
        run(self, number, *rest)

    monkeypatch.setattr(tuning.Search, "run", interrupted_beside_an_endless_fit)
    with pytest.raises(KeyboardInterrupt):
        fastmf.tune(
            fastmf.ALS(2, regularization=1, n_threads=2), [(at // 5, at % 5, at) for at in range(30)], 3
        )
