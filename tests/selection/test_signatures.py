import numpy as np
import pandas as pd
import pytest

import fastmf
from tests.logs import shop_log
from tests.samples import rmse, split, stars

pytestmark = pytest.mark.filterwarnings("ignore::fastmf.DataWarning")


def with_copies(rows, role, share):
    copies = rows.sample(frac=share, random_state=0)
    return pd.concat([rows, copies.assign(**{role: copies[role] + 10**6})])


@pytest.mark.parametrize("method", [fastmf.ALS, fastmf.SGD])
@pytest.mark.parametrize(("role", "share"), [("user", 1), ("user", 0.95), ("item", 1)])
def test_copies_do_not_fool_the_choice_of_the_penalty(method, role, share):
    train, test = split(stars())
    clean, copied = pd.DataFrame(train), with_copies(pd.DataFrame(train), role, share)
    assert rmse(method().fit(copied), test) < 1.02 * rmse(method().fit(clean), test)


def test_copied_users_do_not_fool_the_ranking_function():
    log = shop_log(800, 240, per_user=25)[["user", "item"]].drop_duplicates()
    held = np.random.default_rng(0).random(len(log)) < 0.2
    clean, copied = (
        fastmf.Recommender().fit(rows).score(log[held])
        for rows in (log[~held], with_copies(log[~held], "user", 1))
    )
    assert copied > 0.97 * clean


def test_a_table_of_nothing_but_copies_still_has_entries_to_fit():
    users, items = np.divmod(np.arange(400), 20)
    for seed in range(20):
        model = fastmf.ALS(2, random_state=seed).fit({"user": users, "item": items, "rating": items % 5})
        assert model.predict([0], [4]) > 3
