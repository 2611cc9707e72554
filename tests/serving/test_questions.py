from pathlib import Path

import numpy as np
import pytest

import fastmf
from tests.fitted.test_scorer import Together
from tests.logs import shop_log
from tests.samples import clicks, planted

LOG = clicks(60, 40, n_groups=4)
MODEL = fastmf.ImplicitALS(4, epochs=3).fit(LOG)


def entries(table, column="item"):
    rows = table.to_pylist()
    return {"items": [{"item": row[column], "score": pytest.approx(row["score"])} for row in rows]}


def test_the_answers_are_the_librarys(serve, method):
    model = method().fit(planted(40, 30))
    ask = serve(model)
    assert ask("/recommend?user=3&n=4") == ask("/recommend", {"user": 3, "n": 4})
    assert ask("/recommend?user=3&n=4") == entries(model.recommend([3], 4))
    assert ask("/recommend?user=3&exclude_seen=false") == entries(model.recommend([3], exclude_seen=False))
    assert ask("/recommend?user=3&deny=1&deny=2&n=30") == entries(model.recommend([3], 30, deny=[1, 2]))
    assert ask("/recommend", {"user": 3, "allow": []}) == {"items": []}
    assert ask("/similar?item=7&min_users=9") == entries(model.similar_items([7], min_users=9), "neighbor")
    assert ask("/recommend_for?item=7&item=2") == entries(model.recommend_for([7, 2]))
    assert ask("/recommend_for", {"items": [7], "values": [11]}) == entries(model.recommend_for([7], [11]))
    scores = [entry["score"] for entry in ask("/predict?user=3&item=7&item=2")["items"]]
    np.testing.assert_allclose(scores, model.predict([3], [7, 2]))
    assert ask("/explain?user=3&item=7")["items"]
    assert ask("/explain?basket=3&basket=4&item=7")["items"]
    assert ask("/health")["method"] == method.__name__


@pytest.mark.parametrize("method", [fastmf.ItemRegression, fastmf.Recommender])
def test_models_that_read_histories_are_served_too(serve, method):
    log = shop_log(200, 120)
    model = method().fit(log)
    ask = serve(model)
    assert ask("/recommend?user=4") == entries(model.recommend([4]))
    assert ask("/recommend_for?item=8&item=2") == entries(model.recommend_for([8, 2]))
    assert ask("/similar?item=8") == entries(model.similar_items([8]), "neighbor")
    best = ask.items("/recommend?user=4")[0]
    assert ask.items(f"/explain?user=4&item={best}") == model.explain(4, best, log)["item"].to_pylist()
    assert ask("/explain", {"basket": [], "item": 8}) == ask("/explain", {"basket": [1], "item": 8})
    last = log[log.user == 4].iloc[-1]
    assert ask("/history?user=4&n=1")["items"] == [{"item": last["item"], "time": last["time"]}]


def test_unknown_ids_are_named(serve):
    ask = serve(MODEL)
    assert ask("/recommend?user=999") == entries(MODEL.recommend([999])) | {"unknown": [999]}
    assert ask("/recommend_for?item=7&item=999")["unknown"] == [999]
    assert ask("/predict?user=998&item=999")["unknown"] == [998, 999]


def test_a_request_can_only_narrow_the_servers_rules(serve):
    groups = {item: item % 3 for item in range(40)}
    best = MODEL.recommend([3], 1, allow=range(30))["item"][0].as_py()
    Path("stock").write_text("".join(f"{item}\n" for item in range(30)))
    Path("optouts").write_text(f"user,item\n3,{best}\n")
    Path("groups").write_text("item,group\n" + "".join(f"{item},{groups[item]}\n" for item in groups))
    ask = serve(MODEL, allow=Path("stock"), deny=Path("optouts"), groups="groups", per_group=2)
    rules = {"allow": range(30), "groups": groups}
    for asked, holds in ((1, 1), (9, 2)):
        wanted = MODEL.recommend([3], deny=[best], per_group=holds, **rules)
        assert ask(f"/recommend?user=3&per_group={asked}") == entries(wanted)
    assert ask.items(f"/recommend?user=3&allow=35&allow={best}") == []
    assert ask("/recommend_for?item=7") == entries(MODEL.recommend_for([7], per_group=2, **rules))
    assert ask("/similar?item=7") == entries(MODEL.similar_items([7], allow=range(30)), "neighbor")


def test_text_ids_and_names_come_back_as_they_are(serve):
    Path("names").write_text("item,title\n007,Bond & <b>\n7,Seven\n")
    log = {"user": ["a&b", "a&b", "c", "c", "d"], "item": ["007", "x,y", "007", "7", "007"]}
    ask = serve(Together().fit(log), names=("names",))
    assert ask("/recommend?user=a%26b") == {"items": [{"item": "7", "name": "Seven", "score": 1}]}
    assert ask("/history?user=a%26b&n=1") == {"items": [{"item": "x,y", "name": None}], "total": 2}
    assert [match["id"] for match in ask("/search?q=7")["items"]] == ["7", "007"]
    assert ask("/search?q=<B>+bond") == {
        "users": [],
        "items": [{"id": "007", "name": "Bond & <b>", "count": 3}],
    }
    assert ask("/search?q=.*") == {"users": [], "items": []}
    assert ask.send("/similar?item=7") == (
        400,
        {"error": "this kind of model has no neighbours"},
    )


def test_a_bad_request_gets_a_4xx_that_names_the_cause(serve):
    ask = serve(MODEL)
    for path, body, status, cause in [
        ("/recommend", None, 400, "user: Field required"),
        ("/recommend?user=", None, 400, "user: "),
        ("/recommend?user=ann", None, 400, "'ann' is text"),
        ("/recommend?user=%ff", None, 400, "is text"),
        ("/recommend?user=" + "9" * 30, None, 400, "user"),
        ("/recommend?user=1&user=2", None, 400, "user is given more than once"),
        ("/recommend?user=1&n=0", None, 400, "n: "),
        ("/recommend?user=1&n=1001", None, 400, "1000"),
        ("/recommend?user=1&denny=3", None, 400, "denny: there is no such field"),
        ("/recommend?user=1&per_group=1", None, 400, "--groups"),
        ("/recommend?user=999&unknown=error", None, 404, "does not know the user 999"),
        ("/recommend?user=1" + "&deny=1" * 5000, None, 414, "32,768 bytes"),
        ("/recommend?deny=3", {"user": 1}, 400, "none in the query"),
        ("/recommend", "{", 400, "the body: Invalid JSON"),
        ("/recommend", "[" * 100_000, 400, "the body: Invalid JSON"),
        ("/recommend", "[]", 400, "the body: "),
        ("/recommend", {"user": True}, 400, "user: "),
        ("/recommend", {"user": 1, "deny": "stock.csv"}, 400, "deny: "),
        ("/recommend", " " * (2**20 + 1), 413, "1,048,576 bytes"),
        ("/recommend_for", {"item": [1] * 1001}, 400, "1000"),
        ("/recommend_for", {"item": [1], "items": [2]}, 400, "items: "),
        ("/recommend_for", {"item": [1], "values": [1, 2]}, 400, "one finite number per item"),
        ("/recommend_for?item=1&values=nan", None, 400, "values.0: "),
        ("/similar?item=999", None, 404, "does not know the item 999"),
        ("/explain?item=1", None, 400, "either user or basket"),
        ("/history?user=999", None, 404, "does not know the user 999"),
        ("/absent", None, 404, "/absent: Not Found"),
        ("/health", {}, 405, "POST /health"),
    ]:
        found, answer = ask.send(path, body)
        assert (found, cause in answer.get("error", "")) == (status, True), (path[:50], answer)


def test_the_description_covers_every_route(serve):
    described = serve(MODEL)("/openapi.json")
    assert {"/recommend", "/recommend_for", "/similar", "/predict", "/health"} <= set(described["paths"])
    parameters = {one["name"]: one for one in described["paths"]["/recommend"]["get"]["parameters"]}
    assert parameters["user"]["required"]
    assert parameters["n"]["schema"]["maximum"] == 1000
    assert set(described["components"]["schemas"]) == {"Entry", "Match"}
