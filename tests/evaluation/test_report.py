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


def test_the_page_warns_of_training_rows(tmp_path):
    fastmf.report(fastmf.ALS(rank=2).fit(TRAIN), TRAIN, tmp_path / "page.html")
    assert "100.0% of these pairs were in the fit" in Page(tmp_path / "page.html").text


def test_without_matplotlib_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        fastmf.report(fastmf.ALS(rank=2).fit(TRAIN), TEST, tmp_path / "page.html")
    assert not list(tmp_path.iterdir())
