import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bench.least_squares import NIST, digits, read_nist
from fastmf import LinearRegression, lstsq
from fastmf.linear.methods import METHODS
from tests.linear.oracle import exact

NIST_NAMES = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{i}" for i in "12345")]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 3))
    return X, 7 + X @ [1, -2, 3] + rng.standard_normal(50), rng.integers(0, 4, 50).astype(float)


def estimates(model):
    return np.r_[model.intercept_, model.coef_]


def errors(model):
    return np.r_[model.intercept_standard_error_, model.standard_errors_]


@pytest.mark.skipif(not NIST.is_dir(), reason="NIST's reference problems are not in ../shared")
@pytest.mark.parametrize("name", NIST_NAMES)
@pytest.mark.parametrize("method", ["auto", "qr", "svd"])
def test_nist_problems_get_the_digits_their_input_holds(name, method):
    A, y, certified, certified_errors = read_nist(NIST / f"{name}.dat")
    intercept = not name.startswith("NoInt")
    needed = max(7 if name == "Filip" else 12, digits(exact(A, y)[0], certified) - 1)
    model = LinearRegression(intercept, method=method).fit(A[:, intercept:], y)
    assert digits(lstsq(A, y, method=method).solution, certified) >= needed
    assert digits(estimates(model)[not intercept :], certified) >= needed
    assert digits(errors(model)[not intercept :], certified_errors) >= (7 if name == "Filip" else 13)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", [np.asarray, sparse.dok_array])
@pytest.mark.parametrize(("rows", "ridge"), [(50, 0), (50, 30), (3, 0), (3, 30)])
def test_the_intercept_is_never_penalized(data, method, form, rows, ridge):
    X, y, weights = data[0][:rows] + 1000, data[1][:rows], data[2][:rows] + 1
    model = LinearRegression(ridge=ridge, method=method).fit(form(X), y, weights)
    assert_allclose(estimates(model), exact(X, y, weights, ridge, intercept=True)[0], rtol=1e-9)
    assert model.mse_ == pytest.approx(np.average((y - model.predict(form(X))) ** 2, weights=weights))
    assert model.rmse_**2 == pytest.approx(model.mse_)


@pytest.mark.parametrize("method", ["auto", "qr", "svd"])
@pytest.mark.parametrize("ridge", [0, 30])
def test_standard_errors_follow_the_textbook(data, method, ridge):
    X, y, weights = data
    D = np.c_[np.ones(50), X] * np.sqrt(weights)[:, None]
    to_estimates = np.linalg.solve(D.T @ D + np.diag([0, ridge, ridge, ridge]), D.T)
    model = LinearRegression(ridge=ridge, method=method).fit(X, y, weights)
    noise = model.mse_ * weights.sum() / (np.count_nonzero(weights) - np.trace(to_estimates @ D))
    assert_allclose(errors(model), np.sqrt(noise * (to_estimates**2).sum(axis=1)))


@pytest.mark.parametrize("method", ["auto", "qr", "svd"])
@pytest.mark.parametrize("intercept", [True, False])
def test_only_coefficients_that_the_data_determine_have_standard_errors(data, method, intercept):
    X, y, _ = data
    groups = np.eye(3)[np.arange(50) % 3]
    full = np.c_[X, groups] if intercept else np.c_[X, groups, np.ones(50)]
    model = LinearRegression(intercept, method=method).fit(full, y)
    reduced = LinearRegression().fit(np.c_[X, groups[:, 1:]], y)
    assert model.rank_ == 6
    assert_allclose(estimates(model)[not intercept :], exact(full, y, intercept=intercept)[0])
    assert_allclose(model.standard_errors_[:3], reduced.standard_errors_[:3])
    assert np.isnan(model.standard_errors_[3:]).all()
    assert np.isnan(model.intercept_standard_error_) == intercept


def test_a_temperature_in_two_scales_is_one_column(data):
    celsius, y = data[0][:, 0], data[1]
    model = LinearRegression().fit(np.c_[celsius, celsius + 273.15], y)
    assert model.rank_ == 2
    assert_allclose(model.coef_, np.polyfit(celsius, y, 1)[0] / 2)


@pytest.mark.parametrize("rows", [1, 2, 3, 50])
def test_constant_features_leave_the_mean(data, rows):
    model = LinearRegression().fit(np.full((rows, 5), 0.1), data[1][:rows], np.arange(1, rows + 1) / 7)
    mean = np.average(data[1][:rows], weights=np.arange(1, rows + 1))
    assert_allclose(estimates(model), [mean, 0, 0, 0, 0, 0], atol=1e-12)


def test_several_targets_are_fitted_and_scored_as_by_scikit_learn(data):
    reference = pytest.importorskip("sklearn.linear_model").LinearRegression()
    X, y, weights = data
    Y = np.c_[y, y**2]
    model = pickle.loads(pickle.dumps(LinearRegression().fit(X, Y, weights)))
    assert_allclose(model.coef_, reference.fit(X, Y, weights).coef_)
    assert model.score(X, Y, weights) == pytest.approx(reference.score(X, Y, weights))
    assert model.standard_errors_.shape == (2, 3)


def test_it_works_in_a_pipeline_under_grid_search(data):
    pytest.importorskip("sklearn")
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    search = GridSearchCV(pipeline, {"linearregression__ridge": [1e4, 0.1]}).fit(*data[:2])
    assert search.best_params_ == {"linearregression__ridge": 0.1}


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frames_columns_are_found_by_name(data, library):
    module = pytest.importorskip(library)
    frame = module.table if library == "pyarrow" else module.DataFrame
    X, y, _ = data
    a, b, flag = X[:, 0], X[:, 1], X[:, 2] > 0
    model = LinearRegression().fit(frame({"a": a, "b": b, "flag": flag}), y)
    assert list(model.feature_names_in_) == ["a", "b", "flag"]
    assert_allclose(
        model.predict(frame({"flag": flag, "y": y, "b": b, "a": a})), model.predict(np.c_[a, b, flag])
    )
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(frame({"a": a, "c": b, "flag": flag}))
    with pytest.raises(TypeError, match=r"column 'city'.*'Oslo' in row 1"):
        model.fit(frame({"city": ["Oslo", "Rome"]}), [1, 2])
    with pytest.raises(ValueError, match="column 'a' is missing or infinite in row 2"):
        model.fit(frame({"a": [1.0, None]}), [1, 2])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_a_named_pandas_index_is_no_feature(data):
    frame = pytest.importorskip("pandas").DataFrame(data[0]).rename_axis("id")
    assert LinearRegression().fit(frame, data[1]).n_features_in_ == 3


def test_predict_refuses_what_it_cannot_answer(data):
    with pytest.raises(ValueError, match="not fitted"):
        LinearRegression().predict(data[0])
    model = LinearRegression().fit(*data)
    with pytest.raises(ValueError, match="2 features"):
        model.predict([[1, 2]])
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[1, 2, np.nan]])


@pytest.mark.parametrize("method", ["auto", "qr"])
def test_a_column_that_the_ridge_outweighs_has_its_small_standard_error(data, method):
    X, y = data[0][:, :1] * 1e-10, data[1]
    model = LinearRegression(False, ridge=1, method=method).fit(X, y)
    assert_allclose(model.standard_errors_, model.rmse_ * np.linalg.norm(X))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_predictions_are_in_float64_and_no_bad_cell_hides_behind_a_zero(order, dtype, targets):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.standard_normal((12_001, 19)), dtype, order)
    X[:, 4] = 0
    model = LinearRegression().fit(X, rng.standard_normal((len(X), *targets)))
    assert_allclose(model.predict(X), X.astype(float) @ model.coef_.T + model.intercept_, atol=1e-15)
    X[7, 4] = np.inf
    with pytest.raises(ValueError, match="row 7, column 4"):
        model.predict(X)


def test_a_pandas_frame_of_floats_is_found_by_name_too(data):
    frame = pytest.importorskip("pandas").DataFrame(data[0], columns=list("abc"))
    model = LinearRegression().fit(frame, data[1])
    assert_allclose(model.predict(frame[list("cab")]), model.predict(frame))
    with pytest.raises(ValueError, match="column 'b' is missing or infinite in row 1"):
        model.predict(frame.assign(b=np.nan))
    with pytest.raises(ValueError, match="more than one column 'a'"):
        model.fit(frame.set_axis(list("aab"), axis=1), data[1])


def test_an_intercept_beside_one_hot_columns_in_any_units_has_no_standard_error(data):
    groups = np.eye(3)[np.arange(50) % 3] * [1e-6, 1, 1e9]
    assert np.isnan(LinearRegression().fit(groups, data[1]).intercept_standard_error_)


def test_an_intercept_beside_centred_dependent_columns_has_its_standard_error(data):
    X, y = data[0] - data[0].mean(axis=0), data[1]
    full, reduced = (LinearRegression().fit(M, y) for M in (np.c_[X, X.sum(axis=1)], X))
    assert full.intercept_standard_error_ == pytest.approx(reduced.intercept_standard_error_)


@pytest.mark.parametrize("method", ["auto", "qr"])
def test_a_standard_error_that_is_lost_in_rounding_is_nan(data, method):
    X, y = np.c_[data[0], 3 * np.eye(3)[np.arange(50) % 3]], data[1]
    small, tiny = (errors(LinearRegression(ridge=ridge, method=method).fit(X, y)) for ridge in (1e-7, 1e-18))
    assert np.isfinite(small).all()
    assert_allclose(tiny[1:4], small[1:4], rtol=1e-5)
    assert np.isnan(tiny[4:]).all()


def test_an_ill_conditioned_fit_with_a_tiny_ridge_has_the_standard_errors_of_the_svd():
    rng = np.random.default_rng(0)
    X, y = np.vander(rng.random(160), 40, increasing=True), rng.standard_normal(160)
    _, values, Vt = np.linalg.svd(X, full_matrices=False)
    gains = values / (values**2 + 1e-20)
    model = LinearRegression(False, ridge=1e-20, method="qr").fit(X, y)
    wanted = np.linalg.norm(Vt.T * gains, axis=1) * np.sqrt(160 * model.mse_ / (160 - gains @ values))
    known = ~np.isnan(model.standard_errors_)
    assert known.sum() > 30
    assert_allclose(model.standard_errors_[known], wanted[known], rtol=1e-3)
