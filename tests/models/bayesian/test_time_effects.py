import numpy as np
import pytest
from click.testing import CliRunner

import fastmf
from fastmf.cli import main
from tests.samples import coverage, planted, real_with_times, rmse, split, take

DAY = 86_400


def in_sittings():
    """Each user rates on five days, in another mood on each."""
    data, rng = planted(300, 200, noise=0.5), np.random.default_rng(0)
    sitting = data["user"], rng.integers(5, size=len(data["user"]))
    days, moods = rng.integers(18_000, 19_000, (300, 5)), rng.normal(0, 0.5, (300, 5))
    times = days[sitting] * DAY + rng.integers(600, size=len(data["user"]))
    return data | {"rating": data["rating"] + moods[sitting], "time": times}


TRAIN, TEST = split(in_sittings())
MODEL = fastmf.BayesianALS().fit(TRAIN)
PAIRS = TEST["user"], TEST["item"]


def timed_rmse(model, test):
    return fastmf.evaluate(model, test, metrics="rmse")["rmse"]


def test_times_explain_moods():
    assert timed_rmse(MODEL, TEST) < 0.87 * rmse(MODEL, TEST)
    assert 0.88 <= coverage(MODEL, TEST) <= 0.93


def test_the_movielens_sample_gains_from_its_times():
    train, test = real_with_times()
    model = fastmf.BayesianALS().fit(train)
    assert timed_rmse(model, test) <= 0.832
    assert 0.88 <= coverage(model, test) <= 0.92


def test_times_may_be_a_column_numbers_or_dates():
    expected, times = MODEL.predict(TEST), TEST["time"]
    dates = times.astype("datetime64[s]")
    for given in (times, 1000 * times, dates, dates.tolist(), dates.astype(str)):
        assert MODEL.predict(*PAIRS, times=given) == pytest.approx(expected)
    assert MODEL.predict(*PAIRS, times=times[0])[0] == expected[0]
    with pytest.raises(ValueError, match="2 times for"):
        MODEL.predict(*PAIRS, times=times[:2])
    with pytest.raises(ValueError, match="cannot predict for given times"):
        fastmf.ALS(2).fit(TRAIN).predict(*PAIRS, times=times)


def test_a_time_that_is_missing_or_far_away_adds_nothing():
    untimed = {name: TRAIN[name] for name in ("user", "item", "rating")}
    expected = fastmf.BayesianALS().fit(untimed).predict(*PAIRS)
    for times in (None, np.full(len(expected), np.nan), "2200-01-01"):
        assert MODEL.predict(*PAIRS, times=times) == pytest.approx(expected)


def test_the_future_is_predicted_no_worse():
    data = in_sittings()
    future = data["time"] > np.quantile(data["time"], 0.8)
    model, test = fastmf.BayesianALS().fit(take(data, ~future)), take(data, future)
    assert timed_rmse(model, test) < 1.002 * rmse(model, test)


@pytest.mark.parametrize("n_times", [1, 3, 10**9])
def test_times_that_are_noise_change_nothing(n_times):
    times = np.random.default_rng(0).integers(n_times, size=len(TRAIN["user"]))
    model = fastmf.BayesianALS().fit(TRAIN | {"time": times})
    assert (model.predict(*PAIRS, times=times[: len(PAIRS[0])]) == model.predict(*PAIRS)).all()


def test_users_folded_in_get_their_moods_and_the_others_keep_theirs():
    late = TRAIN["user"] % 5 == 2
    model = fastmf.BayesianALS().fit(take(TRAIN, ~late))
    folded = model.fold_in(take(TRAIN, late))
    theirs, others = (take(TEST, (TEST["user"] % 5 == 2) == wanted) for wanted in (True, False))
    assert timed_rmse(folded, theirs) < 1.02 * timed_rmse(MODEL, theirs)
    assert (folded.predict(others) == model.predict(others)).all()


def test_back_dated_rows_leave_a_users_moods_in_place():
    late = np.arange(len(TRAIN["user"])) % 10 == 0
    model = fastmf.BayesianALS().fit(take(TRAIN, ~late))
    assert timed_rmse(model.fold_in(take(TRAIN, late)), TEST) < 1.005 * timed_rmse(model, TEST)


def test_times_that_cannot_count_are_not_ignored_in_silence():
    model = fastmf.BayesianALS().fit({name: TRAIN[name] for name in ("user", "item", "rating")})
    with pytest.warns(fastmf.DataWarning, match="nothing from times"):
        model.predict(*PAIRS, times=TEST["time"])


def test_large_logs_share_knots_and_lose_little(monkeypatch):
    monkeypatch.setattr("fastmf.models.bayesian.time_effects.MAX_KNOTS", 3000)
    monkeypatch.setattr("fastmf.models.bayesian.completion.RUN_EVENTS", 4000)
    model = fastmf.BayesianALS().fit(TRAIN)
    assert len(model._fitted.scorer.time_effects.times) < 3300
    assert timed_rmse(model, TEST) < 1.02 * timed_rmse(MODEL, TEST)


def test_a_store_a_model_file_and_the_command_keep_the_times(tmp_path):
    fastmf.BayesianALS().fit(fastmf.prepare(TRAIN, tmp_path / "store")).save(tmp_path / "model")
    columns = np.column_stack([*PAIRS, TEST["time"]])
    np.savetxt(tmp_path / "pairs.csv", columns, "%d", ",", header="user,item,time", comments="")
    lines = CliRunner().invoke(main, ["predict", str(tmp_path / "model"), str(tmp_path / "pairs.csv")]).stdout
    printed = np.loadtxt(lines.splitlines(), delimiter=",", skiprows=1)[:, 2]
    assert printed == pytest.approx(MODEL.predict(TEST), rel=1e-5)
