import pytest

from fastmf.data.read.columns import choose_columns, names_counts


def chosen(header, **given):
    names = header.split(",")
    return ",".join(names[at] for at in choose_columns(names, given, True)[0].values())


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("timestamp,Rating,movie_id,userId", "userId,movie_id,Rating,timestamp"),
        ("s,d,y,other", "s,d,y"),
        (",s,d,y", "s,d,y"),
        ("id,user,film,grade", "user,film,grade"),
        ("user,item,timestamp", "user,item,timestamp"),
        ("user_name,user_id,item,item_id,stars", "user_id,item_id,stars"),
        ("user,item,rating,weight", "user,item,rating,weight"),
        ("user,item,rating,sample_weight", "user,item,rating,sample_weight"),
        ("userID,artistID,weight", "userID,artistID,weight"),
        ("User-ID,ISBN,Book-Rating", "User-ID,ISBN,Book-Rating"),
    ],
)
def test_columns_are_found_by_name_and_then_by_position(header, expected):
    assert chosen(header) == expected


def test_a_column_is_given_by_name_or_position_or_declined():
    assert chosen("a,b,c,time", user="C", item=0, value=False, time="") == "c,a"
    assert chosen("user,item", user="item", item="user") == "item,user"


@pytest.mark.parametrize(
    ("header", "given", "message"),
    [
        ("a,b", {"value": "stars"}, "no value column 'stars'; the columns are 'a', 'b'"),
        ("a,b", {"user": "a", "item": 0}, "twice"),
        ("user,rating", {}, "no item column"),
        ("user,item,rating,rating", {}, "several columns"),
        ("id,a,b", {}, "the user or a row number"),
    ],
)
def test_doubt_about_a_column_is_an_error(header, given, message):
    with pytest.raises(ValueError, match=message):
        chosen(header, **given)


def test_counts_are_told_by_their_name():
    assert all(map(names_counts, [None, "plays", "Play_Count", "n_clicks", "quantity"]))
    assert not any(map(names_counts, ["rating", "value", "column2", "discount"]))
