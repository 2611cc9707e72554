import json

import pytest
from click.testing import CliRunner

from fastmf.cli import main

TABLE = "x,y,w,town\n0,1,1,Oslo\n1,2,1,Rome\n2,4,1,Bern\n3,4,1,Riga\n4,99,0,Lima\n"


@pytest.fixture
def regress(tmp_path):
    def run(options, text=TABLE):
        (tmp_path / "table.csv").write_text(text)
        return CliRunner().invoke(main, ["regress", str(tmp_path / "table.csv"), *options.split()])

    return run


def test_the_table_holds_a_hand_worked_fit(regress):
    lines = regress("--target y --feature x --weight w").stdout.splitlines()
    assert lines[1].split() == ["(intercept)", "1.1", "0.494975", "2.222"]
    assert lines[2].split() == ["x", "1.1", "0.264575", "4.158"]
    assert "R^2 0.896296" in lines[4]


def test_json_has_null_for_what_is_undetermined(regress):
    report = json.loads(regress("--target y --no-intercept --json", "a,b,y\n1,1,2\n2,2,4\n3,3,6\n").stdout)
    assert report["terms"] == [
        {"term": name, "coefficient": pytest.approx(1, rel=3e-16, abs=0), "standard_error": None}
        for name in "ab"
    ]
    assert (report["rank"], report["condition"]) == (1, None)


def test_one_hot_columns_beside_the_intercept_get_their_rank_and_the_shortest_coefficients(regress):
    text = "a,b,y\n1,0,1\n1,0,3\n0,1,7\n0,1,9\n"
    report = json.loads(regress("--target y --json", text).stdout)
    assert [term["coefficient"] for term in report["terms"]] == pytest.approx([5, -3, 3])
    assert report["rank"] == 2
    assert "dependent (rank 2)" in regress("--target y", text).stdout


@pytest.mark.parametrize(
    ("options", "text", "cause"),
    [
        ("--target z", TABLE, "'z'"),
        ("--target y", TABLE, "--feature"),
        ("--target y --feature y", TABLE, "other than the target"),
        ("--target y --feature x --ridge -1", TABLE, "ridge"),
        ("--target y", "x,y\n1,2\n,3\n4,5\n", "'x' is missing or infinite in row 2"),
    ],
)
def test_a_mistake_is_one_line(regress, options, text, cause):
    result = regress(options, text)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
