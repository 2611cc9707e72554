import numpy as np
import pytest

import fastmf
from fastmf.data.timeline import Timeline
from fastmf.models.recommender.inner_split import TASKS, entries_of, inner_splits
from tests.logs import shop_log

DATA = fastmf.read(shop_log(200, again=0.3))
EVENTS = Timeline.of(DATA)


def splits(task):
    return list(inner_splits(EVENTS, task, 0, np.zeros(DATA.shape[1], bool)))


@pytest.mark.parametrize("task", TASKS)
def test_nothing_that_is_held_out_reaches_the_inner_entries(task):
    for split in splits(task):
        kept = split.kept
        inner = entries_of(kept, EVENTS, DATA.to_matrix("sum", 1).by_user)
        pairs, counts = np.unique(kept.users.astype(int) << 32 | kept.items, return_counts=True)
        np.testing.assert_array_equal(inner.indices, pairs.astype(np.int32))
        np.testing.assert_allclose(inner.values, counts, rtol=1e-6)
        assert (kept.counts < EVENTS.counts)[split.users].all()
        assert min(split.targets.counts.min(), split.histories.counts.min()) > 0


def test_a_small_log_is_cut_at_several_times_and_keeps_nothing_later():
    for split, share in zip(splits("future"), (0.9, 0.81, 0.729), strict=True):
        assert np.sum(EVENTS.times <= split.kept.times.max()) == len(split.kept.items)
        assert len(split.kept.items) == pytest.approx(share * len(DATA), abs=3)


def test_carts_show_most_of_their_items():
    log = shop_log(200, per_user=10)
    data = fastmf.read(log.assign(time=log.user))
    unmet = np.zeros(data.shape[1], bool)
    split = next(inner_splits(Timeline.of(data), "future", 0, unmet))
    assert set(split.histories.counts[~split.is_basket]) == {7}
