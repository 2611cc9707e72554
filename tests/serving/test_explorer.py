"""The page, in headless Chromium."""

import csv
import os
import shutil
from pathlib import Path

import pytest

import fastmf
from fastmf.serving.access import Access
from tests.samples import clicks

MARKUP = '<img src="x" onerror="document.title=1"> & "co"'
FIRST = 2**62  # The ids are beyond what a JavaScript number holds.
LOG = clicks(60, 40, n_groups=4)
USERS = [MARKUP if user == 3 else f"person {user}" for user in LOG["user"]]
MODEL = fastmf.ImplicitALS(4, epochs=3).fit({"user": USERS, "item": LOG["item"] + FIRST})
NAMES = {FIRST + item: MARKUP if item == 7 else f"Teapot {item}" for item in range(40)}


def names_in(table, column="item"):
    return [NAMES[item] for item in table[column].to_pylist()]


@pytest.fixture(scope="module")
def browser():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not os.environ.get("FASTMF_NEEDS_BROWSER"):
        pytest.importorskip("selenium")
        if not (binary and driver):
            pytest.skip("chromium and chromedriver are not installed")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "no-proxy-server",
        "window-size=1280,900",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        chromium.implicitly_wait(20)
        yield chromium


@pytest.fixture
def page(browser, serve, until):
    class Page:
        def open(self, access=None):
            with Path("names").open("w", newline="") as file:
                csv.writer(file).writerows([("item", "title"), *NAMES.items()])
            self.url = serve(MODEL, access, names=("names",)).url
            browser.get_log("browser")
            browser.get(self.url)

        def find(self, selector):
            return browser.find_element("css selector", selector)

        def texts(self, selector):
            script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
            return browser.execute_script(script, selector)

        def shows(self, selector, texts):
            return until(lambda: self.texts(selector) == texts)

    return Page()


def test_a_user_is_found_and_has_a_history_a_list_and_reasons(page, browser):
    page.open()
    page.find("#search").send_keys(MARKUP)
    assert page.shows("#users .note, #users a", ["Matching the search", MARKUP])
    page.find("#users a").click()
    best = MODEL.recommend([MARKUP])
    assert page.shows("#recommended a", names_in(best))
    seen = LOG["item"][LOG["user"] == 3] + FIRST
    assert sorted(page.texts("#history a")) == sorted(NAMES[item] for item in seen)

    page.find("#recommended button").click()
    with pytest.warns(fastmf.DataWarning):
        reasons = MODEL.explain(MARKUP, best["item"][0].as_py(), n=4)
    assert page.shows(".reasons a", names_in(reasons))
    page.find("#again").click()
    assert page.shows("#recommended a", names_in(MODEL.recommend([MARKUP], exclude_seen=False)))

    assert page.texts("img") == []
    assert browser.get_log("browser") == []
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map((one) => one.name)")
    assert all(url.startswith(page.url) for url in loaded)


def test_an_item_has_neighbours_and_a_carts_list_follows_the_cart(page, browser):
    page.open()
    page.find("#search").send_keys("onerror")
    assert page.shows("#items a", [MARKUP])
    page.find("#items a").click()
    near = MODEL.similar_items([FIRST + 7], 15)
    assert page.shows("#similar h2, #similar a", [MARKUP, *names_in(near, "neighbor")])

    second = near["neighbor"][0].as_py()
    page.find("#similar .note button").click()
    assert page.shows("#suggested a", names_in(MODEL.recommend_for([FIRST + 7])))
    page.find("#similar li button").click()
    assert page.shows("#suggested a", names_in(MODEL.recommend_for([FIRST + 7, second])))
    page.find("#contents button").click()
    assert page.shows("#cart a", [NAMES[second], *names_in(MODEL.recommend_for([second]))])
    assert browser.get_log("browser") == []


def test_an_unknown_id_is_said_to_be_so(page, browser):
    page.open()
    browser.get(f"{page.url}#item=5")
    assert page.shows(".problem", ["the model does not know the item 5"])


def test_the_page_asks_for_the_token(page, until):
    page.open(Access(token="a-token-of-some-length"))
    until(page.find("#token").is_displayed)
    assert page.texts("li") == []
    page.find("#token").send_keys("a-token-of-some-length\n")
    assert page.shows("#model", ["ImplicitALS · 60 users · 40 items"])
