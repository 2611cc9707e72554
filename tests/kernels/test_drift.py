import numpy as np
import pytest

from fastmf._kernels import drift

SCALES, VARIANCES = np.array([1.0, 10, 100, 1000]), np.array([0.3, 0, 0.1, 0.2])


def covariance(times, others):
    return np.exp(-np.abs(times[:, None] - others)[..., None] / SCALES) @ VARIANCES


def test_posterior_means_agree_with_dense_algebra():
    rng, lengths = np.random.default_rng(0), [5, 0, 1, 60]
    offsets = np.cumsum([0, *lengths])
    times = np.concatenate([np.sort(rng.integers(200, size=n)) for n in lengths]) + 1e9
    values, noises = rng.normal(size=len(times)), rng.uniform(0.5, 2, len(times))
    coefficients = np.empty(len(times), np.float32)
    drift.solve(offsets, times, values, noises, SCALES, VARIANCES, np.empty((60, 2, 4)), coefficients)

    asked = np.arange(-20, 220) + 1e9
    rows, means = np.repeat(np.arange(4, dtype=np.int32), len(asked)), np.zeros(4 * len(asked))
    for backward in (False, True):
        drift.add_means(
            offsets, times, coefficients, SCALES, VARIANCES, rows, np.tile(asked, 4), backward, means
        )
    for row in range(4):
        own = slice(*offsets[row : row + 2])
        expected = np.linalg.solve(covariance(times[own], times[own]) + np.diag(noises[own]), values[own])
        assert means[rows == row] == pytest.approx(covariance(asked, times[own]) @ expected, abs=1e-5)
