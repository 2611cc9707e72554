import warnings

import numpy as np
import pytest

import fastmf
from tests.samples import coverage, joined, planted, rmse, split, stars, take

TRAIN, TEST = split(stars(600, 500, density=0.06))
CLEAN = rmse(fastmf.BayesianALS().fit(TRAIN), TEST)


def bots(values, share=1.0):
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((50, 500)) < share)
    return {"user": 1000 + user, "item": item, "rating": rng.choice(values, len(user))}


@pytest.mark.parametrize(("values", "finding"), [([5], "same rating"), ([1, 2, 3, 4, 5], "as bots do")])
def test_bots_do_not_harm_the_others(values, finding):
    with pytest.warns(UserWarning, match=f"50 users .*{finding}") as caught:
        model = fastmf.BayesianALS().fit(joined(TRAIN, bots(values)))
    assert len(caught) == 1
    assert rmse(model, TEST) < 1.003 * CLEAN
    assert 0.88 <= coverage(model, TEST) <= 0.92
    assert model.predict([1000], range(500)).mean() == pytest.approx(np.mean(values), abs=0.2)


@pytest.mark.filterwarnings("ignore:.*same rating")
def test_an_item_that_only_bots_rated_stays_unknown():
    model = fastmf.BayesianALS().fit(joined(take(TRAIN, TRAIN["item"] != 7), bots([5])))
    assert model.predict([0], [7]) == model.predict([0], [9999])


@pytest.mark.parametrize("values", [[1, 2, 3, 4, 5], [4, *[5] * 9]])
def test_bots_that_pass_for_people_count_little(values):
    train = joined(TRAIN, bots(values, share=0.3))  # a third of the entries
    error = rmse(fastmf.BayesianALS().fit(train), TEST)
    assert error < 1.05 * CLEAN
    assert error < 0.98 * rmse(fastmf.ALS().fit(train), TEST)


@pytest.mark.filterwarnings("ignore:.*same rating")
def test_constant_raters_leave_the_others_their_accuracy_and_their_intervals():
    train = TRAIN | {"rating": np.where(TRAIN["user"] % 2, TRAIN["rating"], 5)}
    others = take(TEST, TEST["user"] % 2 == 1)
    model = fastmf.BayesianALS().fit(train)
    assert rmse(model, others) < rmse(fastmf.ALS().fit(train), others)
    assert 0.88 <= coverage(model, others) <= 0.92


@pytest.mark.parametrize("times", [2, 3])
@pytest.mark.parametrize("role", ["user", "item"])
def test_copies_count_once_and_are_predicted_like_their_originals(role, times):
    train = joined(*(TRAIN | {role: TRAIN[role] + 1000 * at} for at in range(times)))
    with pytest.warns(UserWarning, match=f"{role}s are copies"):
        model = fastmf.BayesianALS().fit(train)
    assert rmse(model, TEST) < 1.01 * CLEAN
    assert rmse(model, TEST | {role: TEST[role] + 1000}) < 1.01 * CLEAN


@pytest.mark.parametrize(
    "data",
    [TRAIN, stars(5000, 200, density=0.01), stars(5000, 4, density=9), planted(), planted(share=1)],
    ids=["stars", "short rows", "few columns", "numbers", "dense"],
)
def test_rows_that_are_alike_by_chance_are_kept(data):
    with warnings.catch_warnings(action="error"):
        fastmf.BayesianALS().fit(data)
