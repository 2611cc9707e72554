import numpy as np
import scipy.sparse as sp

from fastmf.data.timeline import Timeline
from fastmf.fitted.growth import Growth
from fastmf.fitted.profiles import Profiles
from fastmf.fitted.reranker.peers import NEAREST, Peers

X = sp.random(200, 32, 0.3, "csr", random_state=0).sign()
EVENTS = Timeline(X.indptr.astype(np.int64), X.indices)
PEERS = Peers.of(EVENTS, np.arange(20, 200, dtype=np.int32), 32, 1)


def test_votes_are_the_powers_of_the_nearest_peers_likeness():
    profiles = Profiles.of(EVENTS.take(np.array([0, -1, 1, 2], np.int32)), 32)
    weights = np.random.default_rng(0).uniform(0.1, 1, len(profiles.items)).astype(np.float32)
    votes = PEERS.votes(profiles, weights, np.tile(np.arange(32, dtype=np.int32), (4, 1)))

    asked, others = (
        sp.csr_matrix((weights, profiles.items, profiles.offsets), (4, 32)).toarray(),
        X[20:].toarray(),
    )
    lengths = np.outer(np.linalg.norm(asked, axis=1).clip(1e-9), np.linalg.norm(others, axis=1))
    likeness = asked @ others.T / lengths
    likeness[likeness < np.sort(likeness)[:, [-NEAREST]]] = 0
    expected = np.array([likeness**power @ others for power in (2, 4)])
    np.testing.assert_allclose(votes.sums, expected, rtol=1e-4)
    np.testing.assert_allclose(votes.norms, np.linalg.norm(expected * (asked == 0), 4, axis=2), rtol=1e-4)


def test_new_items_change_no_vote():
    growth = Growth(32, np.array([0, 7, 32], np.int32))
    ones, candidates = np.ones(3, np.float32), np.arange(32, dtype=np.int32)[None]
    sums = []
    for peers, renumber in ((PEERS, np.copy), (PEERS.grown(growth), growth.renumbered)):
        basket = Profiles.of(
            Timeline(np.array([0, 3]), renumber(np.array([1, 9, 31], np.int32))), peers.n_items
        )
        sums.append(peers.votes(basket, ones, renumber(candidates)).sums)
    np.testing.assert_allclose(*sums, rtol=1e-5)
