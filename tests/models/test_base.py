"""What holds for every method."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import threadpoolctl

import fastmf
from tests.samples import planted, rmse, split, take

TRAIN, TEST = split(planted())


@pytest.mark.parametrize(
    ("scale", "shift"), [(25, 0), (1, 1e6), (1e6, 0), (1e-4, 0), (1, -100), (1e-12, 0), (1, 1e10)]
)
def test_defaults_are_as_accurate_on_any_scale(rating_method, scale, shift):
    train, test = (part | {"rating": part["rating"] * scale + shift} for part in (TRAIN, TEST))
    plain = rmse(rating_method().fit(TRAIN), TEST)
    assert plain < 0.5
    assert rmse(rating_method().fit(train), test) / scale == pytest.approx(plain, rel=0.01)


@pytest.mark.parametrize("weight", [1e-6, 1e5])
def test_defaults_do_not_depend_on_the_weights_unit(rating_method, weight):
    model = rating_method().fit(TRAIN | {"weight": np.full(len(TRAIN["user"]), weight)})
    assert rmse(model, TEST) == pytest.approx(rmse(rating_method().fit(TRAIN), TEST), rel=0.01)


@pytest.mark.parametrize(
    "matrix",
    [np.eye(10), np.full((30, 20), 4.0), [[3.5]], np.full((1, 300), 2.0), np.full((300, 1), 2.0)],
    ids=["identity", "all equal", "single", "one user", "one item"],
)
def test_degenerate_data_gives_finite_factors_and_sensible_predictions(method, matrix):
    matrix = sp.coo_array(matrix)
    model = method(15, epochs=100).fit(matrix)
    assert np.isfinite(model.user_factors_).all()
    assert np.isfinite(model.item_factors_).all()
    predictions = model.predict(matrix.row, matrix.col)
    if method is fastmf.ImplicitALS:
        assert ((predictions > 0.3) & (predictions < 1.1)).all()
    else:
        np.testing.assert_allclose(predictions, matrix.data)


@pytest.mark.parametrize("rank", [1, 50, 1024])
def test_any_rank_works(method, rank):
    given = {} if method is fastmf.BayesianALS else {"regularization": 0.05 if method is fastmf.SGD else 3}
    given |= {"alpha": 1, "confidence": "log"} if method is fastmf.ImplicitALS else {}
    model = method(rank, epochs=2 if rank > 50 else 5, **given).fit(TRAIN)
    assert model.user_factors_.shape == (200, model.rank_)
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]


def test_the_same_bits_on_any_number_of_threads(method):
    data = planted(1500, 700, 0.15)
    first, *others = (method(20, epochs=3, n_threads=n).fit(data) for n in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(other.user_factors_, first.user_factors_)
        np.testing.assert_array_equal(other.item_biases_, first.item_biases_)
        assert other.recommend().equals(first.recommend())
    assert not np.array_equal(
        method(20, epochs=3, random_state=1).fit(data).item_factors_, first.item_factors_
    )


def test_the_order_of_rows_changes_nothing(method):
    shuffled = take(TRAIN, np.random.default_rng(0).permutation(len(TRAIN["user"])))
    np.testing.assert_array_equal(method(8).fit(shuffled).user_factors_, method(8).fit(TRAIN).user_factors_)


@pytest.mark.parametrize("seed", range(3))
def test_renaming_ids_does_not_change_quality(rating_method, seed):
    names = np.char.add("n", np.random.default_rng(seed).permutation(200).astype(str))
    train, test = (
        part | {"user": names[part["user"]], "item": names[part["item"]]} for part in (TRAIN, TEST)
    )
    assert rmse(rating_method().fit(train), test) == pytest.approx(
        rmse(rating_method().fit(TRAIN), TEST), rel=0.05
    )


def test_the_callers_matrix_is_not_changed_and_its_empty_rows_are_harmless(method):
    matrix = sp.csr_array((TRAIN["rating"].astype(np.float32), (TRAIN["user"], TRAIN["item"])), (205, 125))
    before = matrix.copy()
    model = method(8).fit(matrix)
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(matrix, name), getattr(before, name))
    assert model.user_factors_.shape[0] == 205
    assert np.isfinite(model.predict([204, 0], [0, 124])).all()
    assert max(model.recommend(n=125)["item"].to_pylist()) == 119


def test_a_repeated_rating_counts_as_the_last_and_a_stored_zero_is_a_rating(rating_method):
    model = rating_method().fit(sp.coo_array(([4.0, 5.0, 0.0], ([0, 0, 1], [0, 0, 1]))))
    low, high = model.predict([1, 0], [1, 0])
    assert 0 <= low < 2.5 < high <= 5


def test_validation_stops_the_fit_and_keeps_the_best_epoch():
    train, test = split(planted(noise=1))
    model = fastmf.SGD(40, regularization=0, epochs=200).fit(train, validation=test)
    errors = [record["validation_rmse"] for record in model.history_]
    assert len(errors) < 40
    assert rmse(model, test) == pytest.approx(min(errors))
    assert min(errors) < errors[-1]


def test_watching_a_fit_does_not_change_it(method):
    records = []
    watched = method(8).fit(TRAIN, validation=TEST, callback=lambda r: records.append(r) or len(records) == 3)
    assert records == watched.history_
    assert [r["loss"] for r in records] == [r["loss"] for r in method(8, epochs=3).fit(TRAIN).history_]


def test_a_warm_start_carries_rows_over_by_id(rating_method):
    fixed = {fastmf.ALS: {"regularization": 2}, fastmf.SGD: {"regularization": 0.04}}.get(rating_method, {})
    yesterday = rating_method(4, **fixed).fit(take(TRAIN, (TRAIN["user"] >= 5) & (TRAIN["item"] >= 3)))
    today, test = (take(part, part["user"] < 190) for part in (TRAIN, TEST))
    warm, cold = (rating_method(4, epochs=2, **fixed).fit(today, init=init) for init in (yesterday, None))
    assert rmse(warm, test) < min(0.55, 0.8 * rmse(cold, test))


def test_a_warm_start_from_other_ids_still_learns(rating_method):
    other = rating_method(2).fit(TRAIN | {"user": TRAIN["user"] + 1000, "item": TRAIN["item"] + 1000})
    assert rmse(rating_method(8).fit(TRAIN, init=other), TEST) < 0.5


def test_a_refit_is_a_fresh_model(method):
    model = method(4).fit(planted(30, 20, seed=1))
    model.recommend()
    assert model.fit(TRAIN).recommend().equals(method(4).fit(TRAIN).recommend())


def test_use_before_fit_is_a_clear_error(method, tmp_path):
    model = method()
    for use in (
        lambda: model.predict([1], [1]),
        model.recommend,
        lambda: model.save(tmp_path / "m"),
        lambda: model.user_factors_,
    ):
        with pytest.raises(ValueError, match="not fitted"):
            use()


@pytest.mark.parametrize(
    ("kind", "name", "value", "error"),
    [
        (fastmf.ALS, "rank", 0, ValueError),
        (fastmf.ALS, "rank", 10**9, ValueError),
        (fastmf.ALS, "rank", 2.5, TypeError),
        (fastmf.ALS, "regularization", -1, ValueError),
        (fastmf.ALS, "regularization", "best", ValueError),
        (fastmf.ALS, "bias_regularization", np.nan, ValueError),
        (fastmf.ALS, "solver", "qr", ValueError),
        (fastmf.ALS, "biases", "no", ValueError),
        (fastmf.SGD, "learning_rate", 0, ValueError),
        (fastmf.BayesianALS, "epochs", 0, ValueError),
        (fastmf.BayesianALS, "n_threads", -1, ValueError),
        (fastmf.BayesianALS, "random_state", "x", TypeError),
        (fastmf.ImplicitALS, "alpha", np.inf, ValueError),
        (fastmf.ImplicitALS, "confidence", "sqrt", ValueError),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value, error):
    with pytest.raises(error, match=name):
        kind(**{name: value}).fit(TRAIN)


def test_nothing_to_fit_is_an_error(method):
    for data in (sp.coo_array((3, 3)), TRAIN | {"weight": np.zeros(len(TRAIN["user"]))}):
        with pytest.raises(ValueError, match=r"no entr|no rows"):
            method().fit(data)


def test_a_size_that_cannot_fit_in_memory_is_refused_with_the_need(method, monkeypatch):
    monkeypatch.setattr("fastmf._system.limits.usable_memory", lambda: 5e8)
    with pytest.raises(ValueError, match=r"rank 2048 .* needs [\d.]+ GB"):
        method(2048).fit(sp.eye(50_000))


def fitted_factors():
    return fastmf.ALS(16, regularization=5, epochs=2, n_threads=2).fit(planted(1500, 700, 0.1)).user_factors_


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_after_a_fit_can_fit():
    expected = fitted_factors()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_factors).get(timeout=60), expected)


def test_python_threads_share_a_model_and_leave_blas_as_it_was():
    model = fastmf.BayesianALS().fit(TRAIN)
    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: (model.recommend(), fitted_factors()), range(6)))
    assert all(table.equals(results[0][0]) and np.array_equal(u, results[0][1]) for table, u in results)
    assert threadpoolctl.threadpool_info()[: len(before)] == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit():
    code = (
        "import fastmf, scipy.sparse as sp, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "fastmf.ALS(regularization=1, epochs=10**9).fit(sp.eye(999), callback=lambda _: print(flush=True))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]


def test_pairs_without_values_are_never_taken_for_ratings(rating_method):
    model, pairs = rating_method(2).fit(TRAIN), {"user": TEST["user"], "item": TEST["item"]}
    for use in (
        rating_method().fit,
        model.fold_in,
        model.score,
        lambda data: model.fit(TRAIN, validation=data),
    ):
        with pytest.raises(ValueError, match="needs ratings"):
            use(pairs)
    assert {"rmse", "ndcg@10"} & fastmf.evaluate(model, pairs).keys() == {"ndcg@10"}


def test_held_out_data_with_only_unknown_ids_is_refused(method):
    strangers = TEST | {"user": TEST["user"] + 1000, "item": TEST["item"] + 1000}
    with pytest.raises(ValueError, match="validation has no pair"):
        method(2).fit(TRAIN, validation=strangers)
    with pytest.raises(ValueError, match="knows none"):
        fastmf.evaluate(method(2).fit(TRAIN), strangers)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "model", [fastmf.ALS(regularization=1e300), fastmf.ImplicitALS(alpha=1e38)], ids=repr
)
def test_an_overflow_is_an_error(model):
    with pytest.raises(ValueError, match="overflowed"):
        model.fit(TRAIN)


@pytest.mark.parametrize("seed", range(12))
def test_weights_that_are_nearly_all_zero_leave_nothing_to_hold_out(rating_method, seed):
    weights = np.zeros(200)
    weights[np.random.default_rng(seed).choice(200, 2, replace=False)] = 1, 9
    model = rating_method(2, epochs=2, random_state=seed).fit(
        take(TRAIN, np.arange(200)) | {"weight": weights}
    )
    assert np.isfinite(model.predict(TRAIN["user"][:200], TRAIN["item"][:200])).all()


def test_fitted_arrays_are_read_only(method):
    model = method(2, epochs=2).fit(planted(20, 10))
    for name in ("user_factors_", "item_factors_", "user_biases_", "item_biases_", "user_ids_"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(model, name)[0] = 1


def test_a_refit_that_loses_most_users_says_so():
    data = planted(40, 20)
    model = fastmf.ALS(2).fit(data)
    with pytest.warns(fastmf.DataWarning, match="35 of the 39 users of init are not in the data"):
        fastmf.ALS(2).fit({name: column[data["user"] < 4] for name, column in data.items()}, init=model)


def test_a_basket_of_only_unknown_items_says_so(method):
    with pytest.warns(fastmf.DataWarning, match="knows none of the basket's items") as caught:
        method(2, epochs=2).fit(planted(20, 10)).recommend_for([999])
    assert caught[-1].filename == __file__
