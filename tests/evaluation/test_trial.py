import numpy as np
import pytest

import fastmf
from bench import datasets
from fastmf.evaluation import trial

RATINGS = datasets.Ratings(*datasets.synthetic(users=1500, items=300, draws=150_000))
TRAIN, TEST = (part.matrix(RATINGS.shape) for part in datasets.split(RATINGS))


def fitted(model, data=TRAIN, max_held=2000, in_memory=True, **options):
    trials = []
    trial.fit_with_trial(model, model._backend(data), max_held, trials.append, in_memory=in_memory, **options)
    return trials[0]


@pytest.mark.parametrize("method", ["BayesianALS", "ALS", "SGD", "ImplicitALS"])
def test_a_continued_trial_is_as_good_as_a_direct_fit(method, monkeypatch):
    monkeypatch.setattr(trial, "LARGE", 0)
    model, direct = getattr(fastmf, method)(rank=8), getattr(fastmf, method)(rank=8).fit(TRAIN)
    fitted(model)
    assert not np.array_equal(model.user_factors_, direct.user_factors_)
    assert model.score(TEST) > direct.score(TEST) - 0.005
    assert model.get_params() == direct.get_params()
    assert [record["epoch"] for record in model.history_] == list(range(1, len(model.history_) + 1))
    np.testing.assert_array_equal(model._seen.items, direct._seen.items)


def test_a_continued_trial_gets_one_more_epoch(monkeypatch):
    monkeypatch.setattr(trial, "LARGE", 0)
    fitted(model := fastmf.ALS(rank=4, epochs=8))
    assert (model.epochs, len(model.history_)) == (8, 9)


def test_the_figure_is_not_flattered_by_a_model_that_knows_the_entries():
    noise = TRAIN.copy()
    noise.data = np.random.default_rng(0).normal(size=noise.nnz)
    init = fastmf.ALS(rank=64, regularization=1, epochs=5).fit(noise)
    assert fastmf.evaluate(init, noise)["rmse"] < 0.5
    assert fitted(fastmf.ALS(rank=64, regularization=1, epochs=1), noise, init=init).metrics["rmse"] > 0.95


def test_entries_on_disk_get_a_trial_on_a_sample_of_users(monkeypatch):
    monkeypatch.setattr(trial, "SAMPLE", TRAIN.nnz // 4)
    result = fitted(fastmf.ALS(rank=2), max_held=300, in_memory=False)
    assert result.share_of_users == pytest.approx(0.25, abs=0.05)
    assert 280 < result.n_held <= 300


def test_a_trial_whose_held_entries_have_no_weight_says_nothing_and_the_fit_goes_on():
    rows = np.arange(200)
    data = {"user": rows // 10, "item": rows % 10, "rating": rows % 5, "weight": rows < 3}
    model = fastmf.ALS(rank=2, regularization=1)
    trial.fit_with_trial(model, model._backend(data), 1, pytest.fail, in_memory=True)
    assert len(model.user_ids_) == 20
