import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from fastmf.cli import main

REFERENCE = Path(__file__).parents[2] / "docs/commands.md"


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from fastmf.cli import main\n"
        "for name in main.commands: main([name, '--help'], standalone_mode=False)\n"
        "sys.exit(' '.join({'numpy', 'pyarrow', 'scipy', 'tqdm'} & sys.modules.keys()) or None)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize("name", main.commands)
def test_the_reference_lists_exactly_the_options(name):
    sections = dict(re.findall(r"(?ms)^##+ (.+?)\n(.*?)(?=^##|\Z)", REFERENCE.read_text("utf-8")))
    shared = re.findall(r"\]\(#(\w+)\)", sections[name])
    text = sections[name] + "".join(sections[group.title()] for group in shared)
    listed = re.findall(r"`(-[\w-]+)`", " ".join(re.findall(r"(?m)^\|([^|]*)", text)))
    options = [param for param in main.commands[name].params if isinstance(param, click.Option)]
    assert sorted(listed) == sorted(
        flag for option in options for flag in option.opts + option.secondary_opts
    )


@pytest.mark.parametrize(
    "line",
    [
        "train train.csv -o ./train.csv",
        "train train.csv -o link",
        "train train.csv --validation test.csv -o test.csv",
        "train train.csv --init m -o m",
        "predict m test.csv -o test.csv",
        "recommend m -o m",
        "evaluate m test.csv --report m",
        "fold-in m test.csv -o m",
        "impute test.csv -o test.csv",
    ],
)
def test_an_input_is_never_overwritten(error, model, line):
    os.link("train.csv", "link")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "would change the input" in error(line)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_nothing_is_written_into_a_store(run, error):
    run("prepare train.csv -o store")
    assert "would change the input store" in error("train store -o store/store.json")


@pytest.mark.parametrize("output", ["absent/m", ".", "''", "-", "test.csv/m"])
def test_the_output_is_checked_before_the_input_is_read(error, output):
    Path("empty.csv").touch()
    assert "cannot write" in error(f"train empty.csv -o {output}")


def test_a_name_that_promises_another_format_is_refused(error, model):
    assert "a table is .parquet, .csv or .tsv" in error("recommend m -o top.xlsx")


def test_two_outputs_need_two_paths(error):
    assert "two outputs" in error("train train.csv -o out --checkpoint ./out")


@pytest.mark.parametrize("line", ["tune --cv 2", "evaluate m", "predict m", "recommend m 7 --seen"])
def test_a_dash_is_standard_input(run, model, line):
    assert run(f"{line} -", stdin=Path("test.csv").read_text()).stdout == run(f"{line} test.csv").stdout


def test_messages_name_options_as_they_are_typed(error, model):
    Path("log.csv").write_text("1,2,7000,8\n1,3,9000,8\n")
    assert "with --value 2 or, for none, --value ''" in error("train log.csv -o out")
    assert "--seed must be" in error("train log.csv -o out --seed -1")
    model.save("m", seen=False)
    assert "as --seen, or keep seen items with --keep-seen" in error("recommend m")


def test_the_thread_limit_ends_with_the_command(run, model):
    before = dict(os.environ)
    run("similar m --threads 1")
    assert os.environ == before


def test_info_describes_the_installation_or_a_model(run, error, model):
    assert re.fullmatch(r"version: .+\ninstruction set: .+\nthreads: \d+\n", run("info").stdout)
    assert "items: 300 (text ids)" in run("info m").stdout
    assert "not a fastmf model" in error("info train.csv")
