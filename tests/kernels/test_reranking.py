import numpy as np
import pytest

from fastmf.fitted.reranker import features
from fastmf.fitted.reranker.network import Network

pytestmark = pytest.mark.usefixtures("isa")


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("width", [16, 48, 128])
def test_candidate_products_agree_with_float64(width):
    rng = np.random.default_rng(width)
    queries, vectors = normal(rng, 3, 5, width), normal(rng, 30, width)
    candidates = rng.integers(-1, 29, (5, 32), np.int32)
    out = np.empty((3, 5, 32), np.float32)
    features.simd.candidate_products(queries, vectors, candidates, out)
    expected = np.einsum("kqd,qcd->kqc", queries.astype(float), vectors[candidates])
    np.testing.assert_allclose(out, expected, atol=1e-4)


@pytest.mark.parametrize(("n_units", "n_candidates"), [(2, 16), (13, 64), (48, 272)])
def test_network_scores_agree_with_float64_and_attributions_add_up(n_units, n_candidates):
    rng = np.random.default_rng(n_units)
    network = Network(normal(rng, n_units, 7), normal(rng, n_units), normal(rng, n_units))
    x = normal(rng, 9, 4, n_candidates)
    hidden = np.einsum("uf,fqc->qcu", network.first_layer.astype(float), x[:7]) + network.biases
    expected = hidden.clip(0) @ network.second_layer
    np.testing.assert_allclose(network.scores(x), expected, atol=1e-4)
    parts = network.attributions(x[:, 0, 0], x[:, 0, 1])
    assert parts.sum() == pytest.approx(expected[0, 0] - expected[0, 1], abs=1e-4)
