import numpy as np
import pytest

from fastmf.backends.summary import Summary
from fastmf.data.matrix import Rows


def test_a_summary_made_in_parts_has_the_moments_of_the_whole():
    rng, n = np.random.default_rng(0), 200_000
    values, weights = (
        np.sort(rng.exponential(size=n)).astype(np.float32),
        rng.integers(3, size=n).astype(np.float32),
    )
    summary = Summary.of(Rows(np.array([0, n]), np.arange(n, dtype=np.int32), values, weights, n))
    mean = np.average(values.astype(float), weights=weights)
    variance = np.average((values - mean) ** 2, weights=weights)
    assert (summary.weighed, summary.low, summary.high) == (np.count_nonzero(weights), values[0], values[-1])
    assert summary.weight_squares == weights @ weights
    found = summary.mean, summary.squares / summary.weight
    assert found == pytest.approx((mean, variance), rel=1e-5)
