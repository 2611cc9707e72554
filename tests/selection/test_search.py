import numpy as np
import pytest

import fastmf
from fastmf.backends.base import USERS
from fastmf.selection.search import follow_path, holding_out
from tests.samples import planted


def entries(rows):
    users = np.repeat(np.arange(len(rows)), rows.counts)
    return list(zip(users, *rows.entry_arrays, strict=True))


def test_held_entries_are_apart_meanwhile_and_back_afterwards_even_on_an_error():
    data = planted()
    backend = fastmf.ALS()._backend(data | {"weight": data["rating"] + 1})
    before = entries(backend.rows(USERS))
    with pytest.raises(KeyboardInterrupt), holding_out(backend, 10**6, 500, False, 0) as (inner, held):  # noqa: PT012
        out = list(zip(held.users, held.items, held.values, held.weights, strict=True))
        assert 450 < len(out) <= 500
        assert sorted(entries(inner.rows(USERS)) + out) == before
        raise KeyboardInterrupt
    assert entries(backend.rows(USERS)) == before


def test_large_data_is_sampled_by_whole_users():
    backend = fastmf.ALS()._backend(planted())
    with holding_out(backend, 2000, 1, False, 0) as (inner, _):
        assert 2000 <= inner.summary.count + 1 < 2060
        assert np.abs(inner.counts[USERS] - backend.counts[USERS][inner.ids[USERS].to_numpy()]).sum() == 1


def test_a_path_crosses_a_plateau_and_finds_the_minimum_between_its_steps():
    tried = []

    def cost(value):
        tried.append(value)
        return 1 + min(np.log(value / 3) ** 2, 4)

    assert follow_path(cost, 200, 0.5, 30, margin=0.01) == pytest.approx(3)
    assert min(tried) > 1
