import re
import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_recommendations_come_by_title(capsys):
    run("recommend_titles.py")
    lists = re.split(r"(?m)^\S.*\n", capsys.readouterr().out)[1:]
    assert [len(titles.splitlines()) for titles in lists] == [5, 5, 5]
    assert "Empire Strikes Back" in lists[2]


def test_the_nightly_job_serves_new_users_and_starts_warm(capsys):
    names = run("nightly_job.py")
    user, clicks = names["user"], names["newcomers"]
    offered = names["model"].recommend([user], unknown="error")["item"].to_pylist()
    assert len(set(offered) - set(clicks.movieId[clicks.userId == user])) == 10
    assert re.fullmatch(
        r"night: .*\nday: .*\nnight: 100,004 clicks, 671 users, 3 epochs\n", capsys.readouterr().out
    )


def test_filled_gaps_beat_the_mean():
    names = run("fill_gaps.py")
    assert not names["filled"].isna().any(axis=None)
    assert names["error"] < 0.8 * names["by_mean"]
