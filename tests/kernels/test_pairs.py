import numpy as np
import pytest

from fastmf.backends.dense import padded
from fastmf.fitted.factors import Factors, Side
from fastmf.fitted.scorer import Context

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("bounds", [None, (2.0, 4.0)])
@pytest.mark.parametrize("rank", [1, 7, 16, 37, 130])
def test_scores_agree_with_float64_and_an_unknown_row_is_zeros(rank, bounds):
    rng = np.random.default_rng(rank)
    tables = [rng.normal(size=(n, rank + 1)).astype(np.float32) for n in (30, 20)]
    sides = [
        Side(
            padded(x[:, 1:])[:, :rank],
            x[:, 0].copy(),
            np.ones(len(x)),
            np.ones(len(x), bool),
        )
        for x in tables
    ]
    pairs = [rng.integers(-1, len(x), 50_001, np.int32) for x in tables]
    u, v = (np.float64(x[codes]) * (codes >= 0)[:, None] for x, codes in zip(tables, pairs, strict=True))
    expected = 3 + u[:, 0] + v[:, 0] + (u[:, 1:] * v[:, 1:]).sum(axis=1)
    scores = Factors(*sides, 3.0, True, 3.0, bounds).predict(*pairs, Context(None, 2))
    np.testing.assert_allclose(scores, expected.clip(*bounds) if bounds else expected, atol=2e-5)
