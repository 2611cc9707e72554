import numpy as np
import pytest

import fastmf
from tests.samples import coverage, planted, rmse, split, stars, take


def test_each_user_gets_intervals_of_their_own_width():
    data, rng = planted(300, 400, noise=0), np.random.default_rng(0)
    noise = np.where(data["user"] % 2, 0.3, 1.0)
    train, test = split(data | {"rating": rng.normal(data["rating"], noise)})
    model = fastmf.BayesianALS().fit(train)
    noisy, precise = (take(test, test["user"] % 2 == parity) for parity in (0, 1))
    assert 0.88 <= coverage(model, noisy) <= 0.92
    assert coverage(model, precise) >= 0.88
    widths = [model.predict(part, return_std=True)[1].mean() for part in (noisy, precise)]
    assert widths[1] < 0.45 * widths[0]


def test_wild_values_with_no_gap_before_them_count_little():
    train, test = split(stars())
    rng, n = np.random.default_rng(0), len(train["rating"])
    dirty = train | {"rating": np.where(rng.random(n) < 0.008, 5 + rng.exponential(15, n), train["rating"])}
    assert rmse(fastmf.BayesianALS().fit(dirty), test) < 1.01 * rmse(fastmf.BayesianALS().fit(train), test)


def test_a_typo_that_is_folded_in_counts_for_nothing():
    model = fastmf.BayesianALS().fit(stars())
    rows = {"user": [900] * 21, "item": range(21), "rating": [4] * 20 + [9999]}
    right = {name: column[:20] for name, column in rows.items()}
    with_typo, without = (model.fold_in(given).predict([900], range(300)) for given in (rows, right))
    assert with_typo == pytest.approx(without, abs=0.1)
