import numpy as np
import pytest

from fastmf.data.timeline import Timeline
from fastmf.models.recommender.transitions import Transitions


@pytest.mark.parametrize(("steps", "backward"), [(1, 0), (4, 0.4)])
def test_links_are_the_plain_counts_of_what_follows_what(steps, backward):
    rng = np.random.default_rng(steps)
    users, items = np.sort(rng.integers(30, size=400)), rng.integers(15, size=400, dtype=np.int32)
    expected = np.zeros((16, 16))
    for gap in range(1, steps + 1):
        same = users[gap:] == users[:-gap]
        np.add.at(expected, (items[:-gap][same], items[gap:][same]), 1 / gap)
    scales = np.bincount(items, minlength=16).clip(1) ** -0.5
    expected = (expected + backward * expected.T) * np.outer(scales, scales) * (1 - np.eye(16))

    events = Timeline(np.searchsorted(users, np.arange(32)), items)
    links = Transitions(events, 16, 2, False).within(steps, backward, 100)
    np.testing.assert_allclose(np.transpose([links.leading_to(j) for j in range(16)]), expected, rtol=1e-5)
