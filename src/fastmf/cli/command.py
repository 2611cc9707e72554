"""What every command does around its work: guard the files, and speak of options as they are typed."""

import os
import re
import stat
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from fastmf._system.warning import DataWarning


class _Input(click.Path):
    """A pipe, or "-" for standard input, becomes a temporary file: inputs are opened more than once."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = str(super().convert(value, param, ctx))
        if ctx is None or not (path == "-" or stat.S_ISFIFO(os.stat(path).st_mode)):
            return path
        from shutil import copyfileobj
        from tempfile import TemporaryDirectory

        name = "stdin" if path == "-" else os.path.basename(path)
        copy = os.path.join(ctx.with_resource(TemporaryDirectory(prefix="fastmf-")), name)
        with click.open_file(path, "rb") as source, open(copy, "wb") as target:
            copyfileobj(source, target)
        return copy


INPUT = _Input(exists=True, allow_dash=True)
# Outputs. A table may also go to a pipe or a device.
FILE, TABLE, FOLDER = (click.Path(readable=False) for _ in range(3))
UNWRITTEN_FORMATS = r"(?i)\.(jsonl?|xlsx?|ods|feather|arrow|np[yz]|zip|bz2|xz|zst|(parquet|pq)\.gz)$"


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        outputs = [(path, kind) for kind in (FILE, TABLE, FOLDER) for path in self._paths(ctx, kind)]
        inputs = self._paths(ctx, INPUT) + ["/dev/stdin"] * os.path.isfile("/dev/stdin")
        for path, kind in outputs:
            check_output(path, kind, inputs)
        if len({os.path.realpath(path) for path, _ in outputs}) < len(outputs):
            raise ValueError(f"cannot write two outputs to {outputs[0][0]}")
        try:
            with self._warnings_as_lines():
                return super().invoke(ctx)
        except (ValueError, TypeError) as error:
            raise ValueError(self._with_options(str(error))) from error

    @contextmanager
    def _warnings_as_lines(self) -> Iterator[None]:
        """Each once, though a trial and the fit may both find the same."""
        said: set[str] = set()

        def show(message: Warning | str, *where: object, **more: object) -> None:
            if str(message) not in said:
                said.add(str(message))
                say(f"warning: {self._with_options(str(message))}")

        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = show
            yield

    def _paths(self, ctx: click.Context, kind: click.Path) -> list[str]:
        given = [ctx.params[str(param.name)] for param in self.params if param.type is kind]
        return [
            path for one in given if one is not None for path in (one if isinstance(one, tuple) else [one])
        ]

    def _with_options(self, message: str) -> str:
        """The library's "with user=" and "random_state must" become "with --user" and "--seed must"."""
        flags = {param.name: param.opts[-1] for param in self.params if isinstance(param, click.Option)}

        def spelled(match: re.Match[str]) -> str:
            if match[0] == "quotes=False":
                return "--no-quotes"
            if match["name"] not in flags:
                return match[0]
            return flags[match["name"]] + (" " if match["value"] else "")

        message = re.sub(r"^\w+(?= must )", lambda name: flags.get(name[0], name[0]), message)
        return re.sub(r"(?<= )(?P<name>\w+)=(False|True|(?=(?P<value>['\"\d]))|)", spelled, message)


def check_output(name: str, kind: click.Path, inputs: list[str]) -> None:
    """Refuse before the work a path that cannot be written after it, or that would replace an input."""
    from pathlib import Path
    from tempfile import TemporaryFile

    from fastmf._system.files import check_replaceable

    if kind is TABLE and (name == "-" or Path(name).is_char_device() or Path(name).is_fifo()):
        return
    if name in ("", "-"):
        raise ValueError(f"cannot write {name!r}: this output needs a path")
    if kind is TABLE and re.search(UNWRITTEN_FORMATS, name):
        raise ValueError(
            f"cannot write {name}: a table is .parquet, .csv or .tsv, the last two also with .gz"
        )
    path = Path(name).resolve()
    for source in inputs:
        if any(place.exists() and place.samefile(source) for place in (path, path.parent)):
            raise ValueError(f"writing {name} would change the input {source}: choose another path")
    if kind is not FOLDER:
        check_replaceable(name)
    elif path.exists() and not path.is_dir():
        raise ValueError(f"cannot write {name}: it is not a folder")
    folder = path if path.is_dir() else path.parent
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot write {name}: {folder}: {error.strerror}") from error


def limit_threads(ctx: click.Context, param: click.Parameter, n_threads: int | None) -> int | None:
    """The readers, Arrow and BLAS take their thread counts from the environment."""
    name = "OMP_NUM_THREADS"
    if n_threads is not None:
        before, os.environ[name] = os.environ.get(name), str(n_threads)
        ctx.call_on_close(
            lambda: os.environ.pop(name) if before is None else os.environ.update({name: before})
        )
    return n_threads


def say(line: str) -> None:
    click.echo(line, err=True)


def remark(line: str) -> None:
    """For whoever is watching: silent off a terminal."""
    if sys.stderr.isatty():
        say(line)
