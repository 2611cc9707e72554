"""Runs every code sample in the README, the manual and the docstrings, but for Spark's and the shop's."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmf
from tests.logs import write_shop_files
from tests.pages import PAGES, SHOP_PAGE, SPARK_PAGE, run_samples
from tests.samples import planted

SOURCE = Path(fastmf.__file__).parent
MODULES = [path for path in sorted(SOURCE.rglob("*.py")) if b">>>" in path.read_bytes()]


@pytest.fixture
def sample_files(tmp_path, monkeypatch):
    """The files that the samples name."""
    monkeypatch.chdir(tmp_path)
    write_shop_files()
    ratings = pd.DataFrame(planted(80, 50))
    ratings["user"] = np.array(["ann", "bo", *(f"user {n}" for n in range(78))])[ratings["user"]]
    for name in ("ratings.csv", "2024.csv.gz"):
        ratings[::2].to_csv(name, index=False)
    ratings[1::2].to_csv("next-week.csv", index=False)
    ratings[1::2].to_parquet("2023.parquet")


@pytest.mark.usefixtures("sample_files")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in (SHOP_PAGE, SPARK_PAGE)], ids=lambda page: page.name
)
def test_samples_run(page):
    run_samples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.stem)
def test_docstring_examples_hold(path):
    module = import_module(".".join(["fastmf", *path.relative_to(SOURCE).with_suffix("").parts]))
    assert doctest.testmod(module).failed == 0
