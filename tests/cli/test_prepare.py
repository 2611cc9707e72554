from click.testing import CliRunner

import fastmf
from fastmf.cli import main


def run(tmp_path, *options):
    (tmp_path / "a.csv").write_text("who,what,plays\nann,1,2\n")
    (tmp_path / "b.csv").write_text("who,what,plays\nann,1,3\nbo,2,1\n")
    files = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    return CliRunner().invoke(main, ["prepare", *files, "-o", str(tmp_path / "store"), *options])


def test_prepare_writes_a_store_and_says_what_it_took(tmp_path):
    result = run(tmp_path, "--memory", "100MB", "--user", "who")
    assert "2 entries, 2 users, 2 items (user='who', item='what', value='plays')" in result.stderr
    assert fastmf.read(tmp_path / "store").to_matrix("sum", 1).by_user.values.tolist() == [5, 1]


def test_a_mistake_is_one_line(tmp_path):
    result = run(tmp_path, "--value", "stars")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "no value column 'stars'" in result.stderr


def test_info_describes_a_store(run):
    summary = run("prepare train.csv -o store").stderr
    assert run("info store").stdout == summary
