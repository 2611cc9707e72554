import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

from fastmf.data.arrays import Text
from fastmf.data.features.encoding import MAX_GROUPS, MAX_WIDTH, FeatureEncoder
from fastmf.data.features.table import read_features
from fastmf.data.ids.index import Ids
from fastmf.fitted import records

MOVIES = Path(__file__).resolve().parents[4] / "shared/data/movietweetings/movies.dat"
INTEGERS, TEXTS = Ids.range(4), Ids(Text.from_strings(["007", "7", "a", "b"]))
TABLE = {"id": [0, 1, 2, 3], "genres": ["a|b", "a", "b|c", None], "year": [1990.0, None, 2000.0, 2020.0]}


def fitted(source, known=INTEGERS):
    table = read_features(source, "item", known)
    encoder = FeatureEncoder.of(table, np.arange(len(table.ids)))
    return encoder, encoder.encode(table)


def encoded(encoder, source, known=INTEGERS):
    return encoder.encode(read_features(source, "item", known, encoder.tag_columns))


@pytest.mark.parametrize(
    "source",
    [
        pd.DataFrame(TABLE)[::-1],
        pd.DataFrame(TABLE).set_index("id"),
        pd.DataFrame(TABLE).astype({"genres": "category", "year": "Int64"}),
        pl.DataFrame(TABLE),
        pa.table(TABLE),
        {"genres": TABLE["genres"], "year": TABLE["year"], "movieId": TABLE["id"]},
        TABLE | {"genres": [["a", "b"], ["a"], ["b", "c"], None]},
        TABLE | {"genres": [["a", "b"], ["a", "a"], ["b", "c"], ["", None]]},
        TABLE | {"genres": ["b | a", "a|", "b|c", ""]},
        pl.DataFrame(TABLE).with_columns(pl.col("genres").str.split("|")),
        TABLE | {"title": list("wxyz"), "same": [1] * 4, "blank": [None] * 4},
        "id,genres,year\n0,a|b,1990\n1,a,\n2,b|c,2000\n3,,2020\n",
        ",item_id,genres,year\n9,0,a|b,1990\n8,1,a,NA\n7,2,b|c,2000\n6,3,,2020\n",
        "0::a|b::1990\n1::a::\n2::b|c::2000\n3::::2020\n",
    ],
)
def test_every_form_of_a_table_gives_the_same_numbers(source, tmp_path):
    if isinstance(source, str):
        (tmp_path / "items").write_text(source)
        source = tmp_path / "items"
    ours, expected = fitted(source)[1], fitted(TABLE)[1]
    assert expected.shape == (4, 4)
    np.testing.assert_allclose(ours @ ours.T, expected @ expected.T, atol=1e-5)


def test_columns_are_centred_and_a_missing_number_is_the_average():
    values = fitted(TABLE)[1]
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(values[1, :2], 0, atol=1e-6)


def test_unseen_tags_are_passed_over_and_numbers_are_held_to_their_range():
    encoder, values = fitted(TABLE)
    later = encoded(encoder, {"id": [8, 9], "genres": ["new|b|a", "new"], "year": [-1e30, 1e30], "x": [1, 2]})
    np.testing.assert_allclose(later, values[[0, 3]], atol=1e-6)


def test_a_files_ids_get_the_type_of_the_datas(tmp_path):
    (path := tmp_path / "items.csv").write_text("item,size\n7,1\n12,2\n")
    assert read_features(path, "item", TEXTS).ids.to_numpy().tolist() == ["12", "7"]
    assert read_features(path, "item", INTEGERS).ids.to_numpy().tolist() == [7, 12]


def test_a_first_row_of_text_that_starts_with_an_id_is_data(tmp_path):
    (path := tmp_path / "items.csv").write_text("a,drama\nb,drama\n")
    assert len(read_features(path, "item", TEXTS).ids) == 2


def test_a_category_stays_one_where_later_rows_look_like_numbers(tmp_path):
    encoder, values = fitted({"id": range(4), "size": ["1.50", "1.50", "XL", "XL"]})
    (path := tmp_path / "more.csv").write_text("id,size\n9,1.50\n")
    np.testing.assert_allclose(encoded(encoder, path), values[:1])


def test_dates_flags_categories_of_numbers_and_embeddings_are_read():
    days = [datetime.date(2020, month, 1) for month in (1, 2, 3, 4)]
    frame = pd.DataFrame({"id": range(4), "day": days, "flag": [True, False] * 2})
    frame = frame.assign(code=pd.Categorical([5, 5, 9, 9]), vector=[[0.5, 1.0], [0.5, 2.0], None, [1.5, 1.0]])
    assert [stop - start for start, stop in fitted(frame)[0].spans] == [3, 1, 1, 1, 2]


def test_the_year_at_the_end_of_a_title_is_a_number():
    titles = ["Heat (1990)", "2001 (uncut)", "Up (a) (2000)", "Her (2020) "]
    encoder, values = fitted({"id": range(4), "title": titles, "genres": TABLE["genres"]})
    np.testing.assert_array_equal(values, fitted(TABLE)[1])
    assert not encoded(encoder, {"id": [9], "title": [None], "genres": ["a"]})[0, :2].any()


def test_dates_in_text_are_numbers():
    dates = ["1990-01-01", None, "2000/1/1", "2020-01-01T12:00"]
    values = fitted({"id": range(4), "day": dates, "genres": TABLE["genres"]})[1]
    np.testing.assert_array_equal(values, fitted(TABLE)[1])


def test_ten_thousand_tags_are_reduced_and_keep_their_structure():
    rng = np.random.default_rng(0)
    topics = np.arange(3000) % 10
    columns = topics[:, None] * 1000 + rng.integers(1000, size=(3000, 30))
    matrix = sp.coo_matrix((np.ones(columns.size), (np.repeat(np.arange(3000), 30), columns.ravel())))
    values = fitted((np.arange(3000), matrix))[1]
    centers = np.array([values[topics == topic].mean(axis=0) for topic in range(10)])
    assert values.shape[1] == MAX_WIDTH
    assert ((values @ centers.T).argmax(axis=1) == topics).mean() > 0.99


def test_many_columns_stay_within_the_bounds():
    rng = np.random.default_rng(0)
    table = {f"n{at}": rng.random(300) for at in range(150)}
    table |= {f"c{at}": rng.integers(9, size=300).astype(str) for at in range(20)}
    encoder = fitted({"id": np.arange(300)} | table)[0]
    assert encoder.width <= MAX_WIDTH
    assert len(encoder.groups) <= MAX_GROUPS


@pytest.mark.parametrize("source", [TABLE, (range(4), sp.csr_matrix([[1, 0], [2, 3], [0, 3], [0, 0]]))])
def test_the_encoder_survives_json_and_arrays(source):
    encoder, values = fitted(source)
    tensors = {}
    description = json.loads(json.dumps(records.encoded(encoder, "", tensors)))
    np.testing.assert_array_equal(
        encoded(records.decoded(description, FeatureEncoder, tensors), source), values
    )
    tensors["groups.0.mean"] = tensors["groups.0.mean"][1:]
    with pytest.raises(ValueError, match="out of range"):
        records.decoded(description, FeatureEncoder, tensors).check()


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ({"id": [1, 2, 1], "x": [1, 2, 3]}, ValueError, "item id 1 in column 'id' has more than one row"),
        ({"id": [1, None], "x": [1, 2]}, ValueError, "row 1: the item id is empty"),
        ({"id": ["1", "2"], "x": [1, 2]}, TypeError, "text .* integer"),
        ({"id": [1, 2]}, ValueError, "no features"),
        ({"id": [1, 2], "x": [1, np.inf]}, ValueError, "row 1: column 'x' holds an infinite"),
        ({"id": [1, 2], "x": [[1.5], [1.5, 2.5]]}, ValueError, "differ in length"),
        (pa.table({"id": [1, 2], "x": [{"a": 1}, {"a": 2}]}), TypeError, "column 'x' must hold"),
        (([1, 2], np.ones((3, 2))), ValueError, "2 ids need as many rows"),
        (([1, 2], sp.csr_matrix([[np.inf], [1]])), ValueError, "infinite"),
        (sp.eye(4), TypeError, r"give \(ids, matrix\)"),
    ],
)
def test_bad_features_are_refused_with_the_cause(source, error, message):
    with pytest.raises(error, match=f"item_features.*{message}"):
        read_features(source, "item", INTEGERS)


def test_later_features_need_the_columns_of_the_fit():
    encoder = fitted(TABLE)[0]
    with pytest.raises(ValueError, match="lack 'year'"):
        encoded(encoder, {"id": [9], "genres": ["a"]})
    with pytest.raises(TypeError, match="'year' must hold numbers"):
        encoded(encoder, {"id": [9], "genres": ["a"], "year": ["old"]})
    with pytest.raises(ValueError, match="lack"):
        encoded(fitted((range(4), np.eye(4)))[0], ([9], np.ones((1, 5))))


@pytest.mark.skipif(not MOVIES.exists(), reason="the shared data is absent")
def test_movietweetings_movies_are_read_as_they_are():
    encoder, values = fitted(MOVIES, TEXTS)
    assert len(values) == 10506
    assert {"Crime", "Drama"} <= set(encoder.groups[-1].codings[0].tags)
