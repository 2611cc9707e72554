import fastmf

DAY = 86_400
# Item 1 was the hit of last year, and item 2 is this week's. User 0 keeps buying item 3.
OLD = [(user, 1, 1_600_000_000) for user in range(1, 30)]
NEW = [(user, 2, 1_600_000_000 + 365 * DAY) for user in range(30, 40)]
LOG = dict(zip(("user", "item", "time"), zip(*OLD, *NEW, (0, 3, 1_600_000_000), strict=True), strict=True))


def test_popular_lately_ranks_by_recent_events():
    results = fastmf.evaluate(fastmf.ImplicitALS(2).fit(LOG), {"user": [0], "item": [2]}, k=1)
    assert (results["baseline_recall@1"], results["baseline_recent_recall@1"]) == (0, 1)
    assert "baseline_repeat_recall@1" not in results


def test_bought_before_ranks_own_items_first_and_then_the_popular():
    held = {"user": [0, 0], "item": [3, 1]}
    results = fastmf.evaluate(fastmf.ImplicitALS(2).fit(LOG), held, k=2, exclude_seen=False)
    assert (results["baseline_recall@2"], results["baseline_repeat_recall@2"]) == (0.5, 1)


def test_without_times_there_is_no_recent_baseline():
    model = fastmf.ImplicitALS(2).fit(fastmf.read(LOG, time=False))
    assert not any("recent" in name for name in fastmf.evaluate(model, {"user": [0], "item": [2]}))
