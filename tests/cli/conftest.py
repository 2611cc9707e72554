import csv
import io
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastmf
from bench import datasets
from fastmf.cli import main


@pytest.fixture(scope="session")
def rating_files():
    """Integer users and zero-padded items, which are text unless a file has only those from 100 on."""
    train, test = datasets.split(datasets.Ratings(*datasets.SOURCES["tiny"]()))
    return {
        name: "user,movie,rating\n" + "".join(f"{u},{i:03},{v}\n" for u, i, v in zip(*part, strict=True))
        for name, part in (("train.csv", train), ("test.csv", test))
    }


@pytest.fixture
def run(tmp_path, monkeypatch, rating_files):
    """Runs a command line that must succeed, in a folder that holds train.csv and test.csv."""
    monkeypatch.chdir(tmp_path)
    for name, text in rating_files.items():
        Path(name).write_text(text)

    def run(line, succeeds=True, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result

    return run


@pytest.fixture
def rows(run):
    """The CSV that a command prints, which says nothing else."""

    def rows(line):
        result = run(line)
        assert result.stderr == ""
        return list(csv.DictReader(io.StringIO(result.stdout)))

    return rows


@pytest.fixture
def error(run):
    """The one line with which a command fails."""

    def error(line):
        result = run(line, succeeds=False)
        assert result.stdout == ""
        (message,) = [
            line for line in result.stderr.splitlines() if not line.startswith(("data:", "method:"))
        ]
        return message

    return error


@pytest.fixture
def model(run):
    """Also saved as m."""
    model = fastmf.ALS(rank=4, regularization=5, epochs=5).fit("train.csv")
    model.save("m")
    return model
