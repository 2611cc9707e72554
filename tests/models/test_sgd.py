from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

import fastmf
from bench import numpy_baseline
from fastmf.backends import grid
from fastmf.selection.training import Job
from tests.samples import planted, rmse, split


def test_it_ends_near_the_minimum_of_its_documented_objective(isa):
    data = planted()
    user, item, rating = data.values()
    model = fastmf.SGD(3, regularization=0.05, bias_regularization=4, epochs=100).fit(data)

    def loss(factors):
        lengths = (factors.users[user] ** 2).sum() + (factors.items[item] ** 2).sum()
        return numpy_baseline.loss(factors, user, item, rating, 0, 4) + 0.05 * lengths

    fitted = numpy_baseline.Factors.of(model)
    assert model.history_[-1]["loss"] == pytest.approx(loss(fitted), rel=0.1)
    for factor in (0.95, 1.05):
        assert loss(fitted._replace(users=factor * fitted.users, items=factor * fitted.items)) > loss(fitted)


def test_it_predicts_as_well_as_the_float64_oracle():
    train, test = split(planted())
    epochs = numpy_baseline.sgd(*train.values(), 3, 1.0, 4.0, batch=64, decay=0.97)
    oracle = [next(epochs) for _ in range(60)][-1].predict(test["user"], test["item"])
    assert rmse(fastmf.SGD(3).fit(train), test) < 1.05 * np.sqrt(np.mean((oracle - test["rating"]) ** 2))


@pytest.mark.parametrize("rate", [5, 1e3, 1e30])
@pytest.mark.parametrize("epochs", [1, None])
def test_divergence_is_an_error_that_names_the_step(rate, epochs):
    with pytest.raises(ValueError, match="learning_rate"):
        fastmf.SGD(learning_rate=rate, regularization=0.05, epochs=epochs).fit(planted())


def test_outliers_and_heavy_weights_do_not_make_it_diverge():
    train, test = split(planted())
    weight = np.random.default_rng(0).lognormal(0, 1.5, len(train["user"]))
    assert rmse(fastmf.SGD().fit(train | {"weight": weight}), test) < 0.8
    train["rating"][0] = 1e4
    assert np.isfinite(fastmf.SGD().fit(train).user_factors_).all()


def test_a_watched_block_is_left_out_and_measured_without_a_step(monkeypatch):
    monkeypatch.setattr(grid, "JUDGING_ENTRIES", 1)
    model = fastmf.SGD(3, regularization=0.05)
    training = model._begin(Job(model._backend(planted()), 0))
    vectors, block = [own.vectors for own in training.sides], training.grid.typical_block()
    standing, rng = replace(training.steps, rate=0, slowing=0), np.random.default_rng(0)
    before = deepcopy((vectors, training.states))
    whole = training.grid.descend(vectors, training.states, rng, standing)
    rest = training.grid.descend(vectors, training.states, rng, standing, block)
    alone = training.grid.descend_block(block, vectors, training.states, standing)
    assert 0 < alone == pytest.approx(whole - rest)
    np.testing.assert_equal((vectors, training.states), before)


def test_a_fit_with_a_watched_block_resumes_to_the_same_bits(monkeypatch, tmp_path):
    monkeypatch.setattr(grid, "JUDGING_ENTRIES", 1)
    fastmf.SGD(3).fit(planted(), checkpoint=tmp_path, callback=lambda record: record["epoch"] == 3)
    resumed = fastmf.SGD(3).fit(planted(), checkpoint=tmp_path)
    np.testing.assert_array_equal(resumed.user_factors_, fastmf.SGD(3).fit(planted()).user_factors_)
