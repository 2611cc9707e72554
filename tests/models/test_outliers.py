import warnings

import numpy as np
import pytest

import fastmf
from fastmf.data.store.preparing import prepare
from tests.samples import planted, rmse, split, stars, take

METHODS = [fastmf.BayesianALS, fastmf.ALS, fastmf.SGD]


def spoiled(data, values, share):
    rng = np.random.default_rng(1)
    wrong = rng.permutation(len(data["rating"]))[: max(1, round(share * len(data["rating"])))]
    ratings = data["rating"].copy()
    ratings[wrong] = rng.choice(values, len(wrong))
    return data | {"rating": ratings}, ratings == data["rating"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("values", "share"),
    [
        ([9999], 0),
        ([1e30], 0),
        ([99], 0.01),
        ([-1], 0.1),
        ([99], 0.3),
        ([10, 20, 33, 45], 0.02),
        ([-999, 999], 0.05),
    ],
)
def test_typos_and_codes_are_named_and_left_out(method, values, share):
    train, test = split(stars())
    dirty, right = spoiled(train, values, share)
    with pytest.warns(UserWarning, match="outside the scale from 1 to 5") as caught:
        model = method().fit(dirty)
    assert len(caught) == 1
    assert all(f"{value:g}" in str(caught[0].message) for value in values)
    assert rmse(model, test) == pytest.approx(rmse(method().fit(take(train, right)), test), rel=0.003)


@pytest.mark.parametrize("method", METHODS)
def test_a_store_is_sieved_like_a_table(method, tmp_path, monkeypatch):
    monkeypatch.setattr("fastmf.backends.cpu.RUN_ENTRIES", 3000)
    train, test = split(stars())
    dirty = spoiled(train, [99], 0.01)[0]
    prepare(dirty, tmp_path / "store")
    with pytest.warns(UserWarning, match="99"):
        from_store, from_table = (method().fit(source) for source in (tmp_path / "store", dirty))
    assert from_store.recommend(n=300).num_rows == from_table.recommend(n=300).num_rows
    from_store.save(tmp_path / "model")
    assert rmse(fastmf.load(tmp_path / "model"), test) == pytest.approx(rmse(from_table, test), rel=1e-4)


@pytest.mark.parametrize(
    "scale",
    [
        lambda x, item: x,
        lambda x, item: np.exp(x),
        lambda x, item: 1.0 * (x > 2.8),
        lambda x, item: np.array([1, 2, 3, 5])[np.digitize(x, [-1, 0, 2])],
        lambda x, item: np.random.default_rng(0).poisson(0.7, len(x)),
        lambda x, item: x + 1000 * (item == 7),
        lambda x, item: np.array([1, 3, 10])[np.digitize(x, [1, 2])],
        lambda x, item: np.array([1, 9, 10])[np.digitize(x, [-1.7, -0.3])],
        lambda x, item: x + 20 * (x > 1.5),
    ],
    ids=[
        *("normal", "long tail", "rare ones", "uneven steps", "counts", "an item's own scale"),
        *("view, cart, purchase", "a far lowest level", "two modes"),
    ],
)
def test_other_scales_are_kept_whole(scale):
    data = planted()
    ratings = scale(data["rating"] - 12, data["item"])
    with warnings.catch_warnings(action="error"):
        model = fastmf.ALS(2, regularization=1).fit(data | {"rating": ratings})
    assert model._fitted.catalog.bounds == pytest.approx((ratings.min(), ratings.max()))


@pytest.mark.parametrize("method", METHODS)
def test_a_typo_that_is_folded_in_is_named_and_left_out(method):
    model = method().fit(stars())
    rows = {"user": np.arange(30), "item": np.full(30, 999), "rating": np.r_[9999, np.full(29, 2)]}
    with pytest.warns(fastmf.DataWarning, match="1 of 30 .*9999"):
        folded = model.fold_in(rows)
    assert folded.predict([50], [999]) == model.fold_in(take(rows, slice(1, None))).predict([50], [999])


def test_a_rare_minus_one_is_no_half_star():
    data = planted()
    data["rating"] = (2 * data["rating"] - 18).round().clip(1, 10) / 2
    with pytest.warns(UserWarning, match=r"from 0\.5 to 5.*-1"):
        fastmf.ALS(2, regularization=1).fit(spoiled(data, [-1], 0.001)[0])


def test_a_typo_is_told_from_a_far_level_of_the_scale():
    data = planted()
    data["rating"] = np.array([1.0, 3, 10])[np.digitize(data["rating"], [13, 14])]
    with pytest.warns(UserWarning, match="1 of .* from 1 to 10.*9999"):
        fastmf.ALS(2, regularization=1).fit(spoiled(data, [9999], 0)[0])


def test_a_negative_code_is_told_from_the_end_of_a_long_scale():
    data = planted()
    data["rating"] = (1.5 * data["rating"] - 12).round().clip(0, 10)
    with pytest.warns(UserWarning, match="from 0 to 10.*-1"):
        fastmf.ALS(2, regularization=1).fit(spoiled(data, [-1], 0.05)[0])
