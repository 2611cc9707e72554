from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import fastmf
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import padded, zeros
from fastmf.backends.grid import Grid, Steps

pytestmark = pytest.mark.usefixtures("isa")


def one_epoch(matrix, rank, weight=None, **steps):
    """The vectors and states before, as float64, and after; and the squared error."""
    data = replace(fastmf.read(matrix), weights=None if weight is None else weight.astype(np.float32))
    backend, rng = CpuBackend(data.to_matrix("last", 1), 2), np.random.default_rng(1)
    vectors = [padded(rng.normal(0, rank**-0.5, (n, rank))) for n in backend.shape]
    states = [zeros(n, 4) for n in backend.shape]
    for state in states:
        state[:, 0], state[:, 1], state[:, 2] = rng.normal(size=len(state)), 1, 0.5
    before = [array.astype(np.float64) for array in (*vectors, *states)]
    error = Grid(backend, 3.0, 0.5, 0).descend(
        vectors, states, rng, Steps(bias_share=0.25, nonnegative=False, **steps)
    )
    return data, before, [*vectors, *states], error


@pytest.mark.parametrize("rank", [1, 17, 32, 40, 64, 100])
def test_steps_on_unrelated_entries_agree_with_float64(rank):
    matrix = sp.diags_array(np.random.default_rng(0).uniform(1, 5, 333)).tocoo()
    _, (u, v, users, items), after, total = one_epoch(matrix, rank, rate=0.1, slowing=0.3, shrink=0.2)
    error = ((matrix.data - 3) * 0.5 - users[:, 0] - items[:, 0] - (u * v).sum(axis=1))[:, None]
    step = 0.1 / np.sqrt(1 + 0.3 * error**2)
    np.testing.assert_allclose(after[0], u + step * (error * v - 0.2 * u), atol=1e-5)
    np.testing.assert_allclose(after[1], v + step * (error * u - 0.2 * v), atol=1e-5)
    for old, new in zip((users, items), after[2:], strict=True):
        np.testing.assert_allclose(
            new[:, :1], old[:, :1] + 0.25 * step * (error - 0.5 * old[:, :1]), atol=1e-5
        )
        np.testing.assert_allclose(new[:, 1:2], 1 + 0.3 * error**2, rtol=1e-5)
    assert total == pytest.approx((error**2).sum(), rel=1e-5)


@pytest.mark.parametrize("shape", [(3, 2), (300, 200), (1_100_000, 2)])
def test_an_epoch_visits_every_entry_once_with_its_weight(shape):
    rng = np.random.default_rng(0)
    keys = np.unique(rng.integers(shape[0] * shape[1], size=20_000))
    matrix = sp.coo_array((rng.uniform(1, 5, len(keys)), np.divmod(keys, shape[1])), shape)
    weight = rng.uniform(0, 3, len(keys))
    data, (u, v, users, items), after, total = one_epoch(matrix, 2, weight, rate=0, slowing=1, shrink=0)
    i, j = data.user_codes, data.item_codes
    errors = (matrix.data - 3) * 0.5 - users[i, 0] - items[j, 0] - (u[:, :2][i] * v[:, :2][j]).sum(axis=1)
    squares = weight / weight.mean() * errors**2
    assert total == pytest.approx(squares.sum(), rel=1e-5)
    np.testing.assert_allclose(after[2][:, 1], 1 + np.bincount(i, squares, shape[0]), rtol=1e-4)
