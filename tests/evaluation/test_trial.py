import numpy as np
import pytest

import fastmf
from bench import datasets
from fastmf.evaluation import trial

RATINGS = datasets.Ratings(*datasets.synthetic(users=1500, items=300, draws=150_000))
TRAIN, TEST = (part.matrix(RATINGS.shape) for part in datasets.split(RATINGS))


def tried(model, data=TRAIN, max_held=2000):
    return trial.run_trial(model, model._backend(data), max_held)


@pytest.mark.parametrize("name", ["BayesianALS", "ALS", "SGD", "ImplicitALS"])
def test_a_fit_after_a_trial_is_the_direct_fit(name):
    model, direct = getattr(fastmf, name)(rank=8), getattr(fastmf, name)(rank=8).fit(TRAIN)
    backend = model._backend(TRAIN)
    trial.run_trial(model, backend, 2000)
    np.testing.assert_array_equal(model.fit(backend).user_factors_, direct.user_factors_)
    assert model.recommend().equals(direct.recommend())


def test_the_figure_is_not_flattered_by_a_model_that_knows_the_entries():
    noise = TRAIN.copy()
    noise.data = np.random.default_rng(0).normal(size=noise.nnz)
    model = fastmf.ALS(rank=64, regularization=1, epochs=5).fit(noise)
    with pytest.warns(fastmf.DataWarning, match="100.0% of these pairs were in the fit"):
        assert fastmf.evaluate(model, noise)["rmse"] < 0.5
    assert tried(model, noise).metrics["rmse"] > 0.95


def test_large_data_gets_a_trial_on_a_sample_of_users(monkeypatch):
    monkeypatch.setattr(trial, "LEAST_ENTRIES", TRAIN.nnz // 4)
    result = tried(fastmf.ALS(rank=2), max_held=300)
    assert result.share_of_users == pytest.approx(0.25, abs=0.05)
    assert 280 < result.n_held <= 300


def test_a_trial_whose_held_entries_have_no_weight_says_nothing():
    rows = np.arange(200)
    data = {"user": rows // 10, "item": rows % 10, "rating": rows % 5, "weight": rows < 3}
    assert tried(fastmf.ALS(rank=2, regularization=1), data, 1) is None
