import sys
from html.parser import HTMLParser

import pytest

import fastmf

MARKUP = '<script>alert("&")</script>'
TRAIN = {"user": ["ann", "ann", "bo"], "item": [7, 9, 7], "rating": [5, 2, 4]}
TEST = {"user": ["bo", "cy"], "item": [9, 7], MARKUP: [2, 4]}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("method", ["ALS", "BayesianALS", "ImplicitALS"])
def test_the_page_holds_the_results_and_its_own_charts(tmp_path, method):
    model = getattr(fastmf, method)(rank=2).fit(TRAIN)
    results = fastmf.report(model, TEST, tmp_path / "page.html", title=MARKUP)
    page = Page(tmp_path / "page.html")
    assert results == fastmf.evaluate(model, TEST)
    assert all(f"{value:#.4g}" in page.text for value in results.values())
    sources = [attrs[name] for _, attrs in page.tags for name in ("src", "href") if name in attrs]
    assert [source[:18] for source in sources] == ["data:image/svg+xml"] * 4
    assert "script" not in dict(page.tags)
    assert page.text.count(MARKUP) == 3  # The title, the heading and the column's name.
    assert "were in the fit" not in page.text
    assert "too few held-out users" in page.text


def test_the_page_warns_of_training_rows(tmp_path):
    fastmf.report(fastmf.ALS(rank=2).fit(TRAIN), TRAIN, tmp_path / "page.html")
    assert "100.0% of these pairs were in the fit" in Page(tmp_path / "page.html").text


def test_without_matplotlib_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        fastmf.report(fastmf.ALS(rank=2).fit(TRAIN), TEST, tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_the_page_holds_ids_only_if_examples_are_asked_for(tmp_path):
    model, path = fastmf.ImplicitALS(2).fit(TRAIN), tmp_path / "page.html"
    fastmf.report(model, TEST, path)
    assert "User bo" not in Page(path).text
    fastmf.report(model, TEST, path, examples=3, names={9: MARKUP + "!"})
    assert f"User bo hadwas offeredand chose 1, such as\n7✓ {MARKUP}!{MARKUP}!" in Page(path).text
    assert "script" not in dict(Page(path).tags)
    fastmf.report(fastmf.ALS(2).fit(TRAIN), TEST, path, metrics=["rmse"], examples=3)
    assert Page(path).text.rstrip().endswith("such as\n7✓ 99")  # What bo has is not offered.
    with pytest.raises(ValueError, match="names must go with examples"):
        fastmf.report(model, TEST, path, names={9: "Heat"})


def test_notebook_displays_keep_ids_and_names_as_text(tmp_path):
    data = fastmf.read({"user": [MARKUP, MARKUP, "bo"], "item": [7, 9, 7], "time": ["2024-06-01"] * 3})
    assert fastmf.ImplicitALS()._repr_html_() is None
    model = fastmf.ImplicitALS(2).fit(data, item_features={"item": [7, 9], MARKUP: [1, 2]})
    results = fastmf.evaluate(model, {"user": ["bo"], "item": [9]}, baseline=False)
    for shown, texts in (
        (data, ["3 entries", MARKUP, "2024-06-01 00:00:00"]),
        (model, ["2 (text ids)", f"{MARKUP}: a number"]),
        (results, ["ndcg@101.000"]),
    ):
        (tmp_path / "cell.html").write_text(shown._repr_html_(), "utf-8")
        page = Page(tmp_path / "cell.html")
        assert all(text in page.text for text in texts)
        assert set(dict(page.tags)) <= {"table", "tr", "th", "td"}
