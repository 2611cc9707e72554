import numpy as np
import pytest

from fastmf.models.recommender.network_training import FLOORS, Loss
from fastmf.models.recommender.training_lists import TrainingLists

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize(("length", "n_features"), [(9, 5), (32, 41)])
def test_the_gradient_is_that_of_the_stated_loss(length, n_features):
    rng, shape, lists = np.random.default_rng(0), (6, length), np.array([4, 0, 4, 5])
    hits, counts = rng.random(shape) < 0.3, rng.integers(0, 4, shape).astype(np.float32)
    hits[:, 0], counts[:, 0] = True, 1
    hits &= counts > 0
    fixed = np.where(rng.random(shape) < 0.3, 0.5, np.nan).astype(np.float32)
    features = rng.normal(size=(*shape, n_features)).astype(np.float32)
    mean, scale = rng.random((2, n_features), np.float32)
    point, step = rng.normal(0, 0.3, (2, n_features + 2, len(FLOORS))).astype(np.float32)

    def loss(distance):
        weights = point + distance * step.astype(float)
        hidden = np.maximum((features - mean) * scale @ weights[:-2] + weights[-2], FLOORS)
        scores = np.where(np.isnan(fixed), hidden @ weights[-1], fixed)
        log_shares = scores - np.log((counts * np.exp(scores)).sum(axis=1, keepdims=True))
        return -((hits * log_shares).sum(axis=1) / np.sqrt(hits.sum(axis=1)))[lists].sum()

    training_set = TrainingLists(features, hits, counts, fixed, np.arange(6))
    gradient = Loss(training_set, mean, scale).gradient(point, lists)
    assert (gradient * step).sum() == pytest.approx((loss(1e-7) - loss(-1e-7)) / 2e-7, rel=1e-3)
