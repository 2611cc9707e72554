import pickle
import subprocess
import sys

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastmf

FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture(params=["ALS", "SGD", "BayesianALS", "ImplicitALS"])
def model(request):
    return getattr(fastmf, request.param)(rank=6, epochs=15)


@pytest.fixture
def data(model):
    """Pairs and their values, from three planted dimensions."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 60)) + rng.normal(0, 0.3, (150, 60))
    chosen = scores > 1 if model.IMPLICIT else rng.random(scores.shape) < 0.5
    return np.argwhere(chosen), scores[chosen]


def test_a_clone_has_the_parameters_and_not_the_fit(model, data):
    copy = clone(model.fit(*data))
    assert copy.get_params() == model.get_params()
    assert not hasattr(copy, "user_factors_")
    assert_array_equal(copy.fit(*data).user_factors_, model.user_factors_)


def test_a_pickled_model_answers_alike(model, data):
    wanted = model.fit(*data).recommend()
    copy = pickle.loads(pickle.dumps(model))
    assert copy.recommend() == wanted
    assert_array_equal(copy.predict(data[0]), model.predict(data[0]))


def test_grid_search_finds_the_better_rank(model, data):
    search = GridSearchCV(model, {"rank": [1, 6]}, cv=FOLDS, error_score="raise").fit(*data)
    assert search.best_params_ == {"rank": 6}
    assert search.best_score_ > 0.4
    assert_array_equal(search.predict(data[0]), model.fit(*data).predict(data[0]))


def test_grid_search_takes_a_named_scorer(model, data):
    pairs, values = data[0], np.ones(len(data[1])) if model.IMPLICIT else data[1]
    search = GridSearchCV(model, {"rank": [1, 6]}, scoring="neg_mean_absolute_error", cv=FOLDS).fit(
        pairs, values
    )
    train, test = next(FOLDS.split(pairs))
    errors = model.fit(pairs[train], values[train]).predict(pairs[test]) - values[test]
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(-np.abs(errors).mean())


def test_cross_val_score_takes_one_frame_with_text_ids(model, data):
    pairs, values = data
    frame = pd.DataFrame(
        {"user": [f"u{user:03}" for user in pairs[:, 0]], "item": pairs[:, 1], "rating": values}
    )
    wanted = [clone(model).fit(pairs[a], values[a]).score(pairs[b], values[b]) for a, b in FOLDS.split(pairs)]
    assert_allclose(cross_val_score(model, frame, cv=FOLDS), wanted)


def test_a_pipeline_ends_in_a_model(model, data):
    pairs, values = data
    pipeline = make_pipeline(FunctionTransformer(np.fliplr), clone(model)).fit(np.fliplr(pairs), values)
    assert_array_equal(pipeline.predict(np.fliplr(pairs)), model.fit(pairs, values).predict(pairs))


def test_an_optuna_objective_can_prune_by_the_callback(model, data):
    train, test = fastmf.read(np.column_stack([data[0].astype(object), data[1]])).split()
    metric = "ndcg@10" if model.IMPLICIT else "rmse"

    def objective(trial):
        def report(record):
            trial.report(record[f"validation_{metric}"], record["epoch"])
            if trial.params["rank"] == 2:
                raise optuna.TrialPruned

        model.set_params(rank=trial.suggest_int("rank", 1, 6)).fit(train, validation=test, callback=report)
        return fastmf.evaluate(model, test)[metric]

    sampler = optuna.samplers.GridSampler({"rank": [1, 2, 6]})
    study = optuna.create_study(sampler=sampler, direction="maximize" if model.IMPLICIT else "minimize")
    study.optimize(objective)
    assert study.best_params == {"rank": 6}
    assert len(study.get_trials(states=[optuna.trial.TrialState.PRUNED])) == 1


@pytest.fixture
def wine():
    table, kinds = load_wine(return_X_y=True, as_frame=True)
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.2), kinds


def test_the_imputer_is_a_step_that_a_search_can_tune(wine):
    pipeline = make_pipeline(fastmf.LowRankImputer(), StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"lowrankimputer__rank": [2, 8]}, cv=FOLDS, error_score="raise").fit(
        *wine
    )
    assert search.best_score_ > 0.9
    assert search.best_estimator_[:-1].get_feature_names_out().tolist() == list(wine[0])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_imputer_gives_the_frames_that_set_output_asks_for(wine, library):
    if library == "polars":
        pytest.importorskip("sklearn", "1.9")  # Before it, ColumnTransformer refuses the frames of Polars 2.
    table = wine[0]
    pipeline = clone(make_pipeline(fastmf.LowRankImputer()).set_output(transform=library))
    columns = make_column_transformer((fastmf.LowRankImputer(), list(table))).set_output(transform=library)
    for filled in (pipeline.fit_transform(table.to_numpy()), columns.fit_transform(table)):
        assert type(filled).__module__.startswith(library)
        assert_allclose(filled.to_numpy(), fastmf.LowRankImputer().fit_transform(table), rtol=1e-4)


OTHER_WORDS = "The input is refused with a ValueError, but not in scikit-learn's words."
EXCEPTIONS = {
    "check_complex_data": "Complex numbers are refused with a TypeError, as text is.",
    "check_estimators_empty_data_messages": OTHER_WORDS,
    "check_fit2d_predict1d": OTHER_WORDS,
    "check_requires_y_none": OTHER_WORDS,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["LinearRegression", "LowRankImputer"])
def test_scikit_learns_own_checks_pass(name):
    results = check_estimator(getattr(fastmf, name)(), on_fail=None)
    assert len(results) > 40
    assert {result["check_name"] for result in results if result["status"] == "failed"} <= EXCEPTIONS.keys()


def test_use_before_fit_raises_scikit_learns_error(model):
    for use in (fastmf.LinearRegression().predict, fastmf.LowRankImputer().transform, model.predict):
        with pytest.raises(NotFittedError):
            use([[1, 2]])


def test_an_estimator_does_not_load_scikit_learn():
    code = "import sys, fastmf; fastmf.LowRankImputer().fit_transform([[1], [2]]); print(*sys.modules)"
    assert "sklearn" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_weights_are_routed_to_a_regression_that_asks_for_them():
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((30, 2)), rng.standard_normal(30), rng.random(30)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            make_pipeline(fastmf.LinearRegression()).fit(X, y, sample_weight=weights)
        asking = fastmf.LinearRegression().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(fastmf.LowRankImputer(), asking.set_score_request(sample_weight=True))
        search = GridSearchCV(pipeline, {"linearregression__ridge": [0]}).fit(X, y, sample_weight=weights)
    assert_allclose(search.best_estimator_[-1].coef_, fastmf.LinearRegression().fit(X, y, weights).coef_)


def test_the_imputer_follows_the_output_that_is_set_for_all_transformers():
    with sklearn.config_context(transform_output="pandas"):
        assert list(fastmf.LowRankImputer().fit_transform(np.eye(2)).columns) == ["x0", "x1"]
