import numpy as np
import pytest

import fastmf
from fastmf.data.timeline import Timeline
from fastmf.models.recommender.inner_split import TASKS, entries_of, inner_split
from tests.logs import shop_log


@pytest.mark.parametrize("task", TASKS)
def test_nothing_that_is_held_out_reaches_the_inner_entries(task):
    data = fastmf.read(shop_log(200, again=0.3))
    events, rows = Timeline.of(data), data.to_matrix("sum", 1).by_user
    split = inner_split(events, task, np.random.default_rng(0))
    kept = events.where(split.kept)
    inner = entries_of(kept, events, rows)
    pairs, counts = np.unique(kept.users.astype(int) << 32 | kept.items, return_counts=True)
    np.testing.assert_array_equal(inner.indices, pairs.astype(np.int32))
    np.testing.assert_allclose(inner.values, counts, rtol=1e-6)
    assert split.targets.counts.min() > 0
    assert split.histories.counts.min() > 0
    if task == "future":
        assert kept.times.max() < events.times[~split.kept].min()
