import numpy as np
import pytest

from fastmf.models.recommender.network_training import Weights, gradient
from fastmf.models.recommender.training_lists import TrainingLists


def test_the_gradient_is_that_of_the_stated_loss():
    rng = np.random.default_rng(0)
    hits, weights = rng.random((4, 9)) < 0.3, rng.integers(0, 4, (4, 9)).astype(float)
    hits[:, 0], weights[:, 0] = True, 1
    hits &= weights > 0
    fixed = np.where(rng.random((4, 9)) < 0.3, 0.5, np.nan)
    batch, x = TrainingLists(np.empty(0), hits, weights, fixed, np.arange(4)), rng.normal(size=(36, 5))
    point, step = (Weights(*(rng.normal(size=shape) for shape in ((5, 3), 3, 3, 5))) for _ in range(2))

    def loss(distance):
        W, b, v, w = (start + distance * along for start, along in zip(point, step, strict=True))
        scores = np.where(np.isnan(fixed), ((x @ W + b).clip(0) @ v + x @ w).reshape(4, 9), fixed)
        log_shares = scores - np.log((weights * np.exp(scores)).sum(axis=1, keepdims=True))
        return -((hits * log_shares).sum(axis=1) / np.sqrt(hits.sum(axis=1))).sum()

    slope = sum((part * along).sum() for part, along in zip(gradient(point, x, batch), step, strict=True))
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-4)
