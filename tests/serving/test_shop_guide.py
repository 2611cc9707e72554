import re
import shlex
from pathlib import Path

import pandas as pd

import fastmf
from fastmf.cli import main
from tests.logs import write_shop_files
from tests.pages import SHOP_PAGE, run_samples


def test_the_guide_leads_from_a_log_to_lists_that_keep_the_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shop_files()
    run_samples(SHOP_PAGE)
    assert "The model is better than its best baseline" in Path("report.html").read_text("utf-8")
    lists = pd.read_csv("lists.csv").merge(pd.read_csv("brands.csv"), left_on="item", right_on="sku")
    assert (lists.groupby("user").size() == 10).all()
    assert lists.groupby(["user", "brand"]).size().max() == 2
    assert lists.item.isin(Path("in-stock.txt").read_text().split()).all()
    assert not lists.item[lists.user == 10].isin(pd.read_csv("opt-outs.csv").sku).any()


def test_the_guides_server_gives_the_nightly_jobs_lists(serve):
    write_shop_files()
    run_samples(SHOP_PAGE)
    text = SHOP_PAGE.read_text("utf-8")
    given = (
        main.commands["serve"]
        .make_context("serve", shlex.split(re.search(r"\$ fastmf serve (.*)", text)[1]))
        .params
    )
    files = {name: given[name] for name in ("allow", "deny", "groups", "per_group")}
    ask = serve(fastmf.load(given["model_file"]), names=given["name_files"], **files)
    for_user, for_cart = map(ask.items, re.findall(r"curl 'localhost:8000(.*)'", text))
    assert for_user == pd.read_csv("lists.csv").query("user == 10").item[:5].tolist()
    assert len(for_cart) == 5
