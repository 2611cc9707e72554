import numpy as np
import pandas as pd
import pytest

import fastmf

N = 120
RNG = np.random.default_rng(0)
# What a column holds, by the letter after its name.
CELLS = {
    "u": np.arange(N) // 6 + 1,
    "i": RNG.integers(100, 130, N),
    "n": np.arange(N),
    "r": RNG.integers(1, 6, N),
    "c": np.ceil(RNG.lognormal(3, 1.5, N)).astype(int),
    "f": RNG.uniform(1, 60, N).round(2),
    "t": 1_500_000_000 + 977 * np.arange(N),
    "d": [f"2023-04-{day:02}" for day in RNG.integers(1, 29, N)],
    "w": RNG.choice(["view", "cart", "buy"], N),
    "s": [f"x{number}" for number in RNG.integers(40, size=N)],
    "e": [""] * N,
}


def table(spec):
    return pd.DataFrame({name: CELLS[kind] for name, kind in (column.split("=") for column in spec.split())})


@pytest.fixture(params=["file", "frame"])
def read(request, write):
    def read(spec, **options):
        frame = table(spec)
        return fastmf.read(write(frame.to_csv(index=False)) if request.param == "file" else frame, **options)

    return read


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("timestamp=t Rating=r movie_id=i userId=u", "userId movie_id Rating timestamp"),
        ("s=u d=i y=r", "s d y"),
        ("rownames=n s=u d=i y=r", "s d y"),
        ("id=n user=u film=i grade=r", "user film grade"),
        ("user_name=s user_id=u item=s item_id=i stars=r", "user_id item_id stars"),
        ("user=u item=i rating=r weight=f", "user item rating weight"),
        ("user=u item=i rating=r sample_weight=f", "user item rating sample_weight"),
        ("userID=u artistID=i weight=c", "userID artistID weight"),
        ("User-ID=u ISBN=s Book-Rating=r", "User-ID ISBN Book-Rating"),
        ("who=u what=i rating=r comment=s", "who what rating"),
        ("basket_id=n product_id=i place=r again=r user_id=u", "user_id product_id"),
        ("order_id=u product_id=i place=r again=r", "order_id product_id"),
        ("t_dat=d customer_id=s article_id=i price=f channel_id=r", "customer_id article_id t_dat"),
        ("username=s anime_id=i episodes=c my_start_date=d my_score=r", "username anime_id my_score"),
        ("timestamp=t visitorid=u event=w itemid=i transactionid=e", "visitorid itemid timestamp"),
        ("ts:float=t user:token=u item:token=i count:float=r", "user:token item:token count:float ts:float"),
        (
            "shop_id=r review_profilename=s review_overall=r beerId=i",
            "review_profilename beerId review_overall",
        ),
        ("OrderDate=d ShipDate=d Email=s LineitemSku=i Qty=r", "Email LineitemSku Qty OrderDate"),
        ("user=u item=i rating_count=c avg_rating=f", "user item"),
        ("user=u item=i price=f", "user item"),
        ("user=u item=i order_id=n", "user item"),
        ("user=u item=i action=w", "user item"),
        ("user=u item=i when=d", "user item when"),
    ],
)
def test_roles_come_from_names_types_and_values(spec, expected, read):
    assert " ".join(read(spec).columns.values()) == expected


def test_a_column_is_given_by_name_or_position_or_declined(read):
    assert read("a=i b=r c=u time=t", user="C", item=0, value=False, time="").columns == {
        "user": "c",
        "item": "a",
    }
    assert read("user=u item=i", user="item", item="user").columns == {"user": "item", "item": "user"}


def test_events_list_the_columns_left_unused(read):
    data = read("user=u item=i event=w price=f")
    assert data.is_implicit
    assert set(data.values) == {1}
    assert data.summary().endswith("columns left unused: 'event', 'price'")


def test_a_rating_that_is_the_same_for_all_of_an_items_rows_is_not_the_users():
    frame = table("user=u item=i brand=s")
    assert fastmf.read(frame.assign(product_rating=frame["item"] % 5)).is_implicit


def test_a_recbole_header_above_text_ids_is_no_entry(write):
    assert len(fastmf.read(write("user_id:token\titem_id:token\nann\tup\nbo\tup\n"))) == 2


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("a=u b=i", {"value": "stars"}, "no value column 'stars'; the columns are 'a', 'b'"),
        ("a=u b=i", {"user": "a", "item": 0}, "twice"),
        ("user=u rating=r", {}, "no item column"),
        ("user=u item=i rating=r Rating=r", {}, "several columns"),
        ("user=u item=i food_rating=r service_rating=r", {}, "several columns may be the value"),
        ("id=n a=u b=i", {}, "the user or a row number"),
        ("s=u d=i y=r other=r", {}, "among 's', 'd', 'y', 'other': say which with user= and item="),
    ],
)
def test_doubt_about_a_column_is_an_error(spec, options, message, read):
    with pytest.raises(ValueError, match=message):
        read(spec, **options)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ("uirt", {"user": 0, "item": 1, "value": 2, "time": 3}),
        ("uit", {"user": 0, "item": 1, "time": 2}),
        ("udi", {"user": 0, "item": 2, "time": 1}),
        ("uisc", {"user": 0, "item": 1, "value": 3}),
        ("ueief", {"user": 0, "item": 2, "value": 4}),
        ("udir", "whether column 3 holds ratings"),
        ("uiwfr", "whether column 3 holds ratings"),
        ("nuir", "say which with user= and item="),
        ("tuir", "say which with user= and item="),
        ("niiiiii", "more columns than a log has"),
        ("ussssss", "adjacency lists"),
    ],
)
def test_without_a_header_only_what_is_plain_is_taken(kinds, expected, write):
    path = write("".join("\t".join(str(CELLS[kind][row]) for kind in kinds) + "\n" for row in range(N)))
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            fastmf.read(path)
    else:
        assert fastmf.read(path).columns == {role: f"column{at}" for role, at in expected.items()}


@pytest.mark.parametrize("name", ["y", "value", "rating"])
@pytest.mark.parametrize(
    ("values", "are_counts"),
    [
        (CELLS["c"], True),
        (np.resize([2, 15, 150, 800], N), True),
        (CELLS["r"], False),
        (np.where(np.arange(N) % 40, np.resize([1, 1, 1, 2, 5], N), 9999), False),
        (RNG.integers(101, size=N), False),
        (CELLS["r"] + 10**6, False),
        (CELLS["c"] + 0.5, False),
    ],
)
def test_whole_and_long_tailed_values_are_counts(name, values, are_counts):
    assert fastmf.read({"user": CELLS["u"], "item": CELLS["i"], name: values}).is_implicit == are_counts


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("0 4 7 9\n1 3 5\n2 8 1 6 4\n3 2 9 5 7 1\n", "rows differ in length"),
        ("1:\n5,4,2020-01-02\n6,3,2020-01-05\n2:\n5,1,2020-03-01\n", "rows differ in length"),
        ('user,items\n1,"4 7 9"\n2,"3 5 8 1"\n', "holds lists"),
    ],
)
def test_a_table_that_is_no_log_is_refused_by_its_shape(text, shape, write):
    with pytest.raises(ValueError, match=shape):
        fastmf.read(write(text))


@pytest.mark.parametrize("header", ["", "user,item,verdict\n"])
def test_a_third_column_of_amounts_with_units_is_refused_not_left_unused(header, write):
    with pytest.raises(ValueError, match="'4 stars' is not a number"):
        fastmf.read(write(header + "1,2,4 stars\n1,3,5 stars\n"))


def test_an_array_without_rows_has_its_usual_columns():
    assert list(fastmf.read(np.empty((0, 3))).columns) == ["user", "item", "value"]
