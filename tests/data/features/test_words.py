import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastmf.data.features.codings import Words
from fastmf.data.features.table import read_features
from fastmf.data.features.words import words_in
from fastmf.data.ids.index import Ids
from tests.data.features.test_table import encoded, fitted

TEXTS = ["Red tea cup", "Blue tea pot", "red, RED mug", None, "Blue mug of tea", "a lone saucer"]


def test_words_are_runs_of_letters_and_digits_in_any_script():
    lists = pa.array([["Crème-BRÛLÉE, 2x!", None], None, [""], ["हिन्दी 绿茶"]])
    assert words_in(lists).to_pylist() == [["crème", "brûlée", "2x"], [], [], ["हिन्दी", "绿", "茶"]]


def test_free_text_is_tf_idf_of_the_words_that_recur():
    column = read_features({"id": range(6), "text": TEXTS}, "item", Ids.range(6)).columns["text"]
    coding = Words.of("text", column)
    assert sorted(coding.words) == ["blue", "mug", "red", "tea"]
    has = np.array([[word in (text or "").lower() for word in coding.words] for text in TEXTS])
    weights = has * (1 + np.log(7 / (1 + has.sum(axis=0))))
    expected = weights / np.linalg.norm(weights, axis=1, keepdims=True).clip(1e-9)
    np.testing.assert_allclose(coding(column, np.arange(6)).toarray(), expected, atol=1e-6)


def test_later_text_is_read_by_the_words_of_the_fit(tmp_path):
    encoder, values = fitted({"id": range(6), "text": TEXTS})
    (tmp_path / "more.csv").write_text("id,text\n7,1917\n")
    np.testing.assert_allclose(encoded(encoder, tmp_path / "more.csv"), values[[3]])
    np.testing.assert_allclose(encoded(encoder, {"id": [7], "text": ["TEA (red), new"]}), values[[0]])


@pytest.mark.parametrize(
    ("column", "use"),
    [
        ([f"tea pot {at % 10} of x{at}" for at in range(40)], "10 words"),
        (["Home and garden", "Toys and games"] * 20, "2 categories"),
        (pd.Categorical([f"tea pot {at % 20}" for at in range(40)]), "20 categories"),
        ([f"AB-{at % 20}" for at in range(40)], "20 categories"),
        (list(range(40)), "a number"),
        ([[0.5, float(at), 1.0] for at in range(40)], "3 numbers"),
        ([f"x{at}" for at in range(40)], "unused, as its values are all the same or never recur"),
    ],
)
def test_the_encoder_says_how_it_uses_each_column(column, use):
    assert fitted(pd.DataFrame({"id": range(40), "column": column}))[0].uses() == {"column": use}
