import numpy as np

import fastmf
from fastmf.data.timeline import Timeline

LOG = {
    "user": [2, 1, 2, 1, 2, 2],
    "item": [0, 1, 2, 0, 1, 0],
    "count": [1, 1, 1, 0, 1, 1],
    "time": [30.0, 20.0, 10.0, 5.0, 10.0, np.nan],
}


def test_events_are_in_order_of_time_then_of_row_with_missing_times_first():
    timeline = Timeline.of(fastmf.read(LOG))
    assert timeline.offsets.tolist() == [0, 2, 6]
    assert timeline.items.tolist() == [0, 1, 0, 2, 1, 0]
    assert timeline.times.tolist() == [5, 20, 5, 10, 10, 30]


def test_a_count_of_zero_is_no_event():
    assert Timeline.of(fastmf.read(LOG), are_counts=True).counts.tolist() == [1, 4]


def test_without_times_the_rows_keep_their_order():
    timeline = Timeline.of(fastmf.read(LOG, time=False))
    assert timeline.items.tolist() == [1, 0, 0, 2, 1, 0]
    assert timeline.times is None


def test_take_gives_the_users_asked_and_nothing_for_an_unknown_one():
    taken = Timeline.of(fastmf.read(LOG)).take(np.array([-1, 0, 0], np.int32))
    assert taken.counts.tolist() == [0, 2, 2]
    assert taken.times.tolist() == [5, 20, 5, 20]


def test_within_drops_the_events_of_pairs_that_are_no_entry():
    data = fastmf.read(LOG)
    timeline = Timeline.of(data).within(data.to_matrix("sum", 1).by_user)
    assert timeline.take(np.array([0], np.int32)).items.tolist() == [1]


def test_added_events_are_merged_by_time_and_a_repeated_one_counts_once():
    timeline = Timeline.of(fastmf.read(LOG))
    events = Timeline(np.array([0, 2]), np.int32([2, 1]), np.array([7.0, 20.0]))
    merged = timeline.with_events(np.int32([0]), events, replaced=np.array([False]))
    assert merged.items.tolist() == [0, 2, 1, 0, 2, 1, 0]
    assert merged.times.tolist() == [5, 7, 20, 5, 10, 10, 30]
    replaced = timeline.with_events(np.int32([0]), events, replaced=np.array([True]))
    assert replaced.items.tolist() == [2, 1, 0, 2, 1, 0]


def test_added_events_without_times_are_the_latest():
    events = Timeline(np.array([0, 1]), np.int32([2]))
    merged = Timeline.of(fastmf.read(LOG)).with_events(np.int32([0]), events, replaced=np.array([False]))
    assert merged.take(np.int32([0])).times.tolist() == [5, 20, 30]
