"""Fold-in, baskets and explanations."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import fastmf
from fastmf import ALS, SGD, BayesianALS, ImplicitALS

CLICKS = ImplicitALS(4, alpha=2, regularization=5, confidence="log", solver="cholesky")
EXACT = ALS(4, regularization=2, solver="cholesky")
MODELS = {
    "als": EXACT,
    "als without biases": replace(EXACT, biases=False),
    "non-negative als": replace(EXACT, nonnegative=True),
    "sgd": SGD(4, regularization=0.04),
    "bayesian": BayesianALS(),
    "implicit": CLICKS,
    "non-negative implicit": replace(CLICKS, nonnegative=True),
}
RATING_MODELS = [name for name, model in MODELS.items() if not model.IMPLICIT]
every_method = pytest.mark.parametrize("name", MODELS)


def ratings():
    rng = np.random.default_rng(0)
    user, item = np.nonzero(np.ones((400, 200)))
    values = np.einsum("ij,ij->i", rng.random((400, 3))[user], 3 * rng.random((200, 3))[item])
    frame = pd.DataFrame({"user": user, "item": item, "rating": values + rng.normal(2, 0.5, len(user))})
    frame = frame.assign(sample_weight=rng.choice([0.5, 1, 2], len(user)))
    part = rng.random(len(user))
    return frame[part < 0.2], frame[part > 0.95], frame[part >= 0.2]


TRAIN, TEST, UNRATED = ratings()
NEW_USER, NEW_ITEM = TRAIN.user % 10 == 0, TRAIN.item % 10 == 0


@cache
def fitted(name, without="nothing"):
    left_out = {"users": NEW_USER, "items": NEW_ITEM, "both": NEW_USER | NEW_ITEM, "nothing": TRAIN.user < 0}
    return replace(MODELS[name]).fit(TRAIN[~left_out[without]]), TRAIN[left_out[without]]


def rmse(model, test):
    return np.sqrt(np.mean((model.predict(test) - test.rating) ** 2))


def scores(model):
    products = model.user_factors_ @ model.item_factors_.T
    return model.global_mean_ + model.user_biases_[:, None] + model.item_biases_ + products


def distance(ours, expected):
    return np.linalg.norm(ours - expected) / np.linalg.norm(expected - expected.mean())


@pytest.mark.parametrize("name", RATING_MODELS)
@pytest.mark.parametrize(("without", "margin"), [("users", 1.02), ("items", 1.03), ("both", 1.03)])
def test_folded_in_rows_are_nearly_as_good_as_refitted_ones(name, without, margin):
    model, rows = fitted(name, without)
    test = UNRATED[~UNRATED.user.isin(model.user_ids_) | ~UNRATED.item.isin(model.item_ids_)]
    assert rmse(model.fold_in(rows), test) < margin * rmse(fitted(name)[0], test)


@pytest.mark.parametrize("without", ["users", "items", "both"])
def test_folded_in_clicks_rank_as_refitted_ones_do(without):
    clicks, test = (part[part.user // 10 % 4 == part.item // 10 % 4] for part in (TRAIN, TEST))
    new = clicks.index.isin(fitted("als", without)[1].index)
    grown, refit = replace(CLICKS).fit(clicks[~new]).fold_in(clicks[new]), replace(CLICKS).fit(clicks)
    for model in grown, refit:
        best = model.recommend(n=5).to_pandas()
        assert (best.user // 10 % 4 == best.item // 10 % 4).all()
    assert grown.predict(test).mean() == pytest.approx(refit.predict(test).mean(), rel=0.05)
    assert np.corrcoef(scores(grown).ravel(), scores(refit).ravel())[0, 1] > 0.99


@every_method
def test_a_known_users_whole_row_gives_back_that_user(name):
    model = fitted(name)[0]
    limit = {"sgd": 0.05, "bayesian": 0.01}.get(name, 1e-3)
    assert distance(scores(model.fold_in(TRAIN[NEW_USER])), scores(model)) < limit


def test_a_non_negative_row_agrees_with_nnls():
    model = replace(EXACT, biases=False, nonnegative=True).fit(TRAIN)
    rows = TRAIN[TRAIN.user == 3].assign(user=999, rating=lambda frame: frame.item % 5)
    roots = np.sqrt(rows.sample_weight.to_numpy())
    design = np.vstack([model.item_factors_[rows.item] * roots[:, None], 2**0.5 * np.eye(4)])
    expected = scipy.optimize.nnls(design, np.r_[rows.rating * roots, np.zeros(4)])[0]
    np.testing.assert_allclose(model.fold_in(rows).user_factors_[-1], expected, atol=1e-3)


@every_method
def test_the_old_model_and_the_old_rows_stay_as_they_are(name, tmp_path):
    model, rows = fitted(name, "both")
    model.save(tmp_path / "before")
    grown = model.fold_in(rows)
    loaded = fastmf.load(tmp_path / "before")
    assert loaded.recommend().equals(model.recommend())
    np.testing.assert_array_equal(scores(grown)[np.ix_(model.user_ids_, model.item_ids_)], scores(loaded))
    loaded.fold_in(rows).save(tmp_path / "grown")
    np.testing.assert_array_equal(scores(fastmf.load(tmp_path / "grown")), scores(grown))


@every_method
def test_what_was_folded_in_counts_as_seen(name):
    model, rows = fitted(name, "both")
    offered = model.fold_in(rows).recommend(n=200).to_pandas()
    assert len(offered) == 400 * 200 - len(TRAIN)
    assert offered.merge(TRAIN).empty


@pytest.mark.parametrize("name", RATING_MODELS)
def test_part_of_a_row_adds_to_what_the_model_knew(name):
    model, more, test = fitted(name)[0], TEST[::2], TEST[1::2]
    whole = rmse(model.fold_in(pd.concat([TRAIN, more])), test)
    assert rmse(model.fold_in(more), test) < 1.02 * whole < rmse(model.fold_in(more, replace=True), test)


def test_more_clicks_add_to_the_earlier_ones():
    clicks = TRAIN[["user", "item"]]
    model, more = replace(CLICKS).fit(clicks), TEST[["user", "item"]]
    whole = model.fold_in(pd.concat([clicks, more]))
    np.testing.assert_allclose(model.fold_in(more).user_factors_, whole.user_factors_, atol=1e-4)


@every_method
def test_with_replace_a_known_user_is_like_a_new_one(name):
    model, rows = fitted(name)[0], TEST[TEST.user == 5]
    new = model.fold_in(rows.assign(user=999))
    np.testing.assert_allclose(scores(model.fold_in(rows, replace=True))[5], scores(new)[-1], atol=1e-4)


def test_without_who_saw_what_part_of_a_row_is_refused(tmp_path):
    fitted("als")[0].save(tmp_path / "model", seen=False)
    model, rows = fastmf.load(tmp_path / "model"), TRAIN[TRAIN.user == 5]
    with pytest.raises(ValueError, match=r"user 5 had .* whole history"):
        model.fold_in(rows[:3])
    assert distance(scores(model.fold_in(rows)), scores(model)) < 1e-3
    assert distance(scores(model.fold_in(rows[:3], replace=True)), scores(model)) > 1e-3


@every_method
def test_text_ids_and_strangers_who_rate_only_new_items(name):
    model = replace(MODELS[name], epochs=2).fit(TRAIN[:500].astype({"user": str, "item": str}))
    grown = model.fold_in({"user": ["1a", "1a"], "item": ["x", "y"], "rating": [3, 4]})
    assert np.isfinite(scores(grown)).all()
    assert set(grown.item_ids_) - set(model.item_ids_) == {"x", "y"}
    with pytest.raises(TypeError, match="integer"):
        model.fold_in(TRAIN)
    with pytest.raises(ValueError, match="nothing to fold in"):
        model.fold_in()


@every_method
def test_a_basket_is_ranked_as_that_user_folded_in(name):
    model, rows = fitted(name)[0], TRAIN[TRAIN.user == 5][["user", "item", "rating"]].assign(user=999)
    expected = model.fold_in(rows).recommend([999], deny=[1, 2])
    ours = model.recommend_for([*rows.item, 12345], [*rows.rating, 1], deny=[1, 2])
    assert ours["item"].equals(expected["item"])
    np.testing.assert_allclose(ours["score"], expected["score"], atol=1e-4)


@every_method
def test_a_basket_of_nothing_known_gets_the_overall_best(name):
    model = fitted(name)[0]
    for basket in [], [12345]:
        assert model.recommend_for(basket)["item"].equals(model.recommend([12345])["item"])


def test_a_repeated_rating_counts_last_and_repeated_clicks_add_up():
    for name, merged in ("als", 2), ("implicit", 7):
        model = fitted(name)[0]
        assert model.recommend_for([3, 4, 3], [5, 1, 2]).equals(model.recommend_for([3, 4], [merged, 1]))


@pytest.mark.parametrize("values", [[1], [1, np.nan], [1, -1]])
def test_bad_values_of_a_basket_are_refused(values):
    with pytest.raises(ValueError, match="one finite number per item"):
        fitted("implicit")[0].recommend_for([3, 4], values)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "bayesian"])
def test_contributions_add_up_to_the_score(name):
    model = fitted(name)[0]
    table = model.explain(5, 7, TRAIN, n=1000).to_pandas()
    score = scores(model.fold_in(TRAIN[TRAIN.user == 5]))[5, 7]
    assert table.contribution.sum() == pytest.approx(
        score - model.global_mean_ - model.item_biases_[7], abs=1e-3
    )
    assert table.contribution.is_monotonic_decreasing
    own = TRAIN[TRAIN.user == 5].set_index("item").rating
    np.testing.assert_allclose(table.value, own[table.item], rtol=1e-5)


def test_bayesian_contributions_add_up_to_the_score_less_the_prior():
    model, rows, rests = fitted("bayesian")[0], TRAIN[TRAIN.user == 5], []
    for changed in rows, rows.assign(rating=rows.item % 5):
        total = np.sum(model.explain(5, 7, changed, n=1000)["contribution"])
        rests.append(scores(model.fold_in(changed))[5, 7] - total)
    assert rests[0] == pytest.approx(rests[1], abs=1e-3)


def test_explain_needs_a_known_item_and_the_users_rows():
    model = fitted("als")[0]
    with pytest.raises(ValueError, match="does not know the item 999"):
        model.explain(5, 999, TRAIN)
    with pytest.raises(ValueError, match="no entry of the user 5"):
        model.explain(5, 7, TRAIN[TRAIN.user != 5])
    assert len(model.explain(5, 7, {"user": [5], "item": [999], "rating": [3]})) == 0


def test_users_folded_in_one_by_one_lose_nothing(tmp_path):
    base, rows = fitted("implicit", "users")
    rows, model = rows[rows.user <= 50], base
    for _, own in rows.groupby("user"):
        model = model.fold_in(own)
    model.save(tmp_path / "model")
    for other in (fastmf.load(tmp_path / "model"), base.fold_in(rows)):
        assert other.recommend(n=200).drop("score").equals(model.recommend(n=200).drop("score"))


@pytest.mark.parametrize("name", RATING_MODELS)
def test_a_rating_that_overflows_is_refused_and_not_passed_over(name):
    model = fitted(name)[0]
    with pytest.raises(ValueError, match="far outside"):
        model.fold_in({"user": [900], "item": [1], "rating": [1e25]})
    with pytest.raises(ValueError, match="too extreme"):
        model.recommend_for([1, 2], [1e25, 1])


@every_method
@pytest.mark.parametrize(("without", "role"), [("users", "user"), ("items", "item")])
def test_a_new_row_fed_one_entry_a_call_ends_as_if_all_came_at_once(name, without, role, tmp_path):
    model, rows = fitted(name, without)
    rows, asked = rows[rows[role] == 10], UNRATED[UNRATED[role] == 10]
    expected = model.fold_in(rows).predict(asked)
    first = model.fold_in(rows[:1])
    assert first.fold_in(rows).predict(asked) == pytest.approx(expected, abs=1e-4)
    first.save(tmp_path / "model")
    model = fastmf.load(tmp_path / "model")
    for at in range(1, len(rows)):
        model = model.fold_in(rows[at : at + 1])
    assert model.predict(asked) == pytest.approx(expected, abs=1e-4)


def test_a_file_without_who_saw_what_holds_no_folded_entries(tmp_path):
    model, rows = fitted("als", "users")
    model.fold_in(rows).save(tmp_path / "model", seen=False)
    assert fastmf.load(tmp_path / "model")._fitted.scorer.late is None
