import pytest

import fastmf


@pytest.fixture
def column(write):
    def read(name, cells, delimiter=";"):
        rows = [("user", "item", name), *(("1", "1", f'"{cell}"') for cell in cells)]
        data = fastmf.read(write("\n".join(map(delimiter.join, rows))))
        return (data.times if name == "time" else data.values).tolist()

    return read


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2"],
        ["1,234.5", "−2"],
        ["1.234,5", "-2,0"],
        ["1 234,5", "-2"],
        ["1.2345E+3", "-2."],
        ["+1234,5", "-2"],
        ["1,234.5", "(2)"],
        ["1234.5", "2-"],
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_numbers_are_read_in_each_spelling(cells, delimiter, column):
    assert column("rating", cells, delimiter) == [1234.5, -2]


@pytest.mark.parametrize(
    "cell",
    [
        "1706724000",
        "1706724000.0",
        "2024-01-31 18:00",
        "2024-01-31T18:00:00.000Z",
        "2024-01-31T19:00:00+01:00",
        "2024-01-31 18:00:00 UTC",
        "2024/01/31 18:00",
        "31.01.2024 18:00",
        "1/31/2024 6:00 PM",
        "31/01/24 18:00:00",
        "31-Jan-2024 18:00",
        "January 31, 2024 18:00",
    ],
)
def test_dates_are_read_in_each_spelling(cell, column):
    assert column("time", [cell]) == [1706724000]


@pytest.mark.parametrize(("name", "cell"), [("rating", "1,234"), ("rating", "1.234"), ("time", "01/02/2024")])
def test_a_cell_with_two_meanings_is_an_error(name, cell, column):
    with pytest.raises(ValueError, match=f"line 2: '{cell}' can be read in two ways"):
        column(name, [cell])


def test_a_cell_far_below_settles_the_meaning(column, small_pieces):
    assert column("rating", ["1,234"] * 2000 + ["0,5"])[0] == 1.234
    assert column("rating", ["1.234"] * 2000 + ["0,5"])[0] == 1234
    assert column("time", ["02/01/1970"] * 2000 + ["13/01/1970"])[0] == 86_400
    assert column("time", ["01/02/1970"] * 2000 + ["01/13/1970"])[0] == 86_400


def test_a_time_that_is_none_says_how_to_do_without(column):
    with pytest.raises(ValueError, match=r"line 3: 'soon' is not a date.*time=''"):
        column("time", ["2024-01-31", "soon"])
