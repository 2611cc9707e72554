from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import fastmf

DAY = 86_400


def log(times, users=None):
    return fastmf.read({"user": users or [1] * len(times), "item": range(len(times)), "time": times})


def test_no_training_row_is_later_than_a_test_row_though_pairs_repeat(ratings):
    data = fastmf.read(ratings | {"time": np.random.default_rng(0).integers(500, size=20_000)})
    train, test = data.split(0.1, by="time")
    assert train.times.max() <= test.times.min()
    assert len(test) == 2000


@pytest.mark.parametrize("unit", [1, 1000, 10**9])
@pytest.mark.parametrize(
    "at",
    [
        "2024-06-01",
        "2024-06-01T02:00+02:00",
        date(2024, 6, 1),
        datetime(2024, 6, 1),
        np.datetime64("2024-06-01"),
        pd.Timestamp("2024-06-01"),
    ],
)
def test_a_cut_at_a_date_holds_out_all_from_then_on(at, unit):
    cut = 1_717_200_000
    train, test = log([unit * time for time in (cut + DAY, cut - 1, cut, cut - DAY)]).split(by="time", at=at)
    assert (train.item_codes.tolist(), test.item_codes.tolist()) == ([1, 3], [0, 2])


def test_a_cut_at_a_number_is_in_the_times_own_unit():
    assert log([3, 1, 2]).split(by="time", at=2)[1].times.tolist() == [3, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "time", "at": "2024-06-01"}, "no rows after"),
        ({"by": "time", "at": 0}, "no rows before"),
        ({"by": "time", "at": "June"}, "a date such as"),
        ({"at": 2}, 'goes with by="time"'),
    ],
)
def test_a_cut_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        log([1, 2, 3]).split(**options)


def test_the_last_event_of_each_user_with_several_is_held_out():
    data = log([9, 2, 5, 7, 7, -1, -3], users=[1, 1, 2, 3, 3, 4, 4])
    train, test = data.split(by="last")
    assert (train.item_codes.tolist(), test.item_codes.tolist()) == ([1, 2, 3, 6], [0, 4, 5])
    with pytest.raises(ValueError, match="needs a time column"):
        fastmf.read([(1, 2)]).split(by="last")
