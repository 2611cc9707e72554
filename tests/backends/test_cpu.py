import tracemalloc

import numpy as np
import pytest

import fastmf
from fastmf.backends import cpu
from fastmf.backends.dense import padded, zeros
from fastmf.backends.equations import CHOLESKY, Embedding, Equations, add_neighbors, solve_rows, with_bias
from fastmf.data.matrix import Rows
from fastmf.selection.checkpoint import digest


def counts(n_users, n_items):
    """Play counts of which the last users have only zeros."""
    user, item = np.divmod(np.arange(n_users * n_items), n_items)
    plays = np.random.default_rng(0).poisson(0.7, len(user)) * (user < 0.8 * n_users)
    return {"user": user, "item": item, "plays": plays}


def test_a_store_gives_the_bits_that_memory_does(method, tmp_path):
    store = fastmf.prepare(counts(100, 40), tmp_path, implicit=method.IMPLICIT)
    stored, in_memory = (method(4, epochs=3).fit(data)._fitted for data in (store, counts(100, 40)))
    assert digest(stored.scorer) == digest(in_memory.scorer)
    assert digest(stored.catalog) == digest(in_memory.catalog)


def test_a_sample_has_whole_rows_and_all_users_if_they_fit():
    sizes = np.array([0, 5, 0, 7, 3, 0, 0, 0])
    for seed in range(10):
        assert cpu.sampled_users(sizes, 15, seed).tolist() == list(range(8))
        assert 6 <= sizes[cpu.sampled_users(sizes, 6, seed)].sum() <= 12


@pytest.mark.parametrize(
    "model",
    [
        fastmf.ALS(4, epochs=2, regularization=1.0),
        fastmf.BayesianALS(4, epochs=2),
        fastmf.ImplicitALS(4, epochs=2, regularization=1.0, alpha=1.0, confidence="log"),
    ],
    ids=repr,
)
def test_fitting_a_store_and_saving_allocate_nothing_per_entry(model, tmp_path):
    store = fastmf.prepare(counts(1500, 1500) | {"plays": np.arange(1500**2) % 7 + 1}, tmp_path / "store")
    model.set_params(n_threads=2).fit(counts(9, 9))  # Imports would count too.
    tracemalloc.start()
    model.fit(store, checkpoint=tmp_path).save(tmp_path / "model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(store)


def test_rows_past_32_bit_offsets_are_solved_like_any(tmp_path):
    start = 2**32 + 3
    near = Rows(np.array([0, 2, 5]), np.int32([0, 2, 0, 1, 2]), np.float32([1, 2, 3, 4, 5]), None, 3)
    # The files are holes but for their ends.
    arrays = [np.memmap(tmp_path / str(x.dtype), x.dtype, "w+", shape=start + 5) for x in near.entry_arrays]
    arrays[0][start:], arrays[1][start:] = near.entry_arrays
    far, other = Rows(near.offsets + start, *arrays, None, 3), Embedding(padded(np.eye(3)))
    own, equations = Embedding(zeros(2, 16)), Equations(with_bias(np.ones(3), 0), solver=CHOLESKY)
    solve_rows(far, equations, own, other, None, 2)
    np.testing.assert_allclose(own.vectors[:, :3], [[0.5, 0, 1], [1.5, 2, 2.5]], atol=1e-6)
    assert add_neighbors(far, other.vectors, False, 2)[:, :3].tolist() == [[1, 0, 1], [1, 1, 1]]
    assert far.take(np.array([1])).values.tolist() == [3, 4, 5]
    for array in arrays:
        (tmp_path / str(array.dtype)).unlink()
