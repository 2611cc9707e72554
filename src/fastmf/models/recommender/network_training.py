"""Fitting the ranking function by Adam. With s the scores of a list and H its hits, it minimizes

    Σ over lists  −|H|^−½ Σ over H  log softmax(s)

where s = w·x + v·max(0, W x + b) for a candidate's standardized features x.
"""

from typing import NamedTuple

import numpy as np

from fastmf.backends.dense import Floats, Indices
from fastmf.fitted.reranker.network import Network
from fastmf.models.recommender.training_lists import TrainingLists

UNITS = 46  # Two such networks, with the pair of units for w, fill the kernel's tiles.
BATCH = 32  # lists
MOST_STEPS = 2000
RATE = 0.015
DECAY = 0.6  # of the weights, for a thousand queries


class Weights(NamedTuple):
    first_layer: Floats  # W, by feature and unit
    biases: Floats  # b
    second_layer: Floats  # v
    slopes: Floats  # w


def gradient(weights: Weights, features: Floats, batch: TrainingLists) -> Weights:
    """Of the loss on `batch`, whose standardized `features` are (candidate, feature)."""
    hidden = np.maximum(features @ weights.first_layer + weights.biases, 0)
    scores = (hidden @ weights.second_layer + features @ weights.slopes).reshape(batch.hits.shape)
    trainable = batch.trainable
    scores = np.where(trainable, scores, np.where(batch.weights > 0, batch.fixed, -np.inf))
    odds = batch.weights * np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    n_hits = batch.hits.sum(axis=1, keepdims=True, dtype=np.float32)
    expected = odds * (n_hits / odds.sum(axis=1, keepdims=True))
    errors = ((expected - batch.hits) * trainable / np.sqrt(n_hits)).ravel()
    through_units = (hidden > 0) * errors[:, None]
    return Weights(
        first_layer=(features.T @ through_units) * weights.second_layer,
        biases=through_units.sum(axis=0) * weights.second_layer,
        second_layer=errors @ hidden,
        slopes=errors @ features,
    )


def trained_network(training_set: TrainingLists, lists: Indices, rng: np.random.Generator) -> Network:
    """From these of the training lists."""
    n_features = training_set.features.shape[2]
    sample = training_set.take(rng.permutation(lists)[:500])
    rows = sample.features[sample.trainable].astype(np.float64)
    mean, spread = rows.mean(axis=0).astype(np.float32), rows.std(axis=0)
    # A feature that hardly varies here teaches nothing, and must not take over where it does vary.
    scale = np.where(spread > 1e-4, 1 / spread.clip(0.05), 0).astype(np.float32)

    start = rng.normal(0, n_features**-0.5, (n_features, UNITS)).astype(np.float32)
    weights = Weights(start, *(np.zeros(size, np.float32) for size in (UNITS, UNITS, n_features)))
    momenta, variances = ([np.zeros_like(array) for array in weights] for _ in range(2))
    n_queries = len(np.unique(training_set.users[lists]))
    n_steps = min(MOST_STEPS, 100 + n_queries)
    decay = DECAY * (1000 / n_queries) ** 0.5
    for step in range(1, n_steps + 1):
        batch = training_set.take(lists[rng.integers(len(lists), size=BATCH)])
        features = (batch.features.reshape(-1, n_features) - mean) * scale
        rate = RATE * (1 - step / n_steps)
        slopes = gradient(weights, features, batch)
        for array, slope, momentum, variance in zip(weights, slopes, momenta, variances, strict=True):
            momentum += 0.1 * (slope - momentum)
            variance += 0.01 * (slope**2 - variance)
            direction = momentum / (1 - 0.9**step) / (np.sqrt(variance / (1 - 0.99**step)) + 1e-8)
            array -= rate * (direction + decay * array)

    first_layer, slopes_as_given = weights.first_layer.T * scale, weights.slopes * scale
    units = Network(first_layer, weights.biases - first_layer @ mean, weights.second_layer)
    return Network.sum_of([units, Network.linear(slopes_as_given, -float(slopes_as_given @ mean))])
