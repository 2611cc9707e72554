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
    variance, fourth = (np.average((values - mean) ** power, weights=weights) for power in (2, 4))
    assert (summary.weighed, summary.low, summary.high) == (np.count_nonzero(weights), values[0], values[-1])
    assert summary.unevenness == pytest.approx(2.5 / 1.5**2, rel=0.01)
    found = summary.mean, summary.squares / summary.weight, summary.kurtosis
    assert found == pytest.approx((mean, variance, fourth / variance**2), rel=1e-5)
