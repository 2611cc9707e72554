"""What every command does around its work: guard the files, and speak of options as they are typed."""

import os
import re
import sys
from typing import Any

import click

INPUT = click.Path(exists=True)
# Outputs. A table may also go to a pipe or a device.
FILE, TABLE, FOLDER = (click.Path(readable=False) for _ in range(3))


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        inputs = self._paths(ctx, INPUT)
        for kind in (FILE, TABLE, FOLDER):
            for path in self._paths(ctx, kind):
                check_output(path, kind, inputs)
        try:
            return super().invoke(ctx)
        except (ValueError, TypeError) as error:
            raise ValueError(self._with_options(str(error))) from error

    def _paths(self, ctx: click.Context, kind: click.Path) -> list[str]:
        given = [ctx.params[str(param.name)] for param in self.params if param.type is kind]
        return [
            path for one in given if one is not None for path in (one if isinstance(one, tuple) else [one])
        ]

    def _with_options(self, message: str) -> str:
        """The library's "name it with user=" becomes "name it with --user"."""
        flags = {param.name: param.opts[-1] for param in self.params if isinstance(param, click.Option)}

        def spelled(match: re.Match[str]) -> str:
            if match["name"] not in flags:
                return match[0]
            return flags[match["name"]] + (" " if match["value"] else "")

        return re.sub(r"(?<= )(?P<name>\w+)=(False|True|(?=(?P<value>['\"\d]))|)", spelled, message)


def check_output(name: str, kind: click.Path, inputs: list[str]) -> None:
    """Refuse before the work a path that cannot be written after it, or that would replace an input."""
    from pathlib import Path
    from tempfile import TemporaryFile

    if kind is TABLE and (name == "-" or Path(name).is_char_device() or Path(name).is_fifo()):
        return
    if name in ("", "-"):
        raise ValueError(f"cannot write {name!r}: this output needs a path")
    path = Path(name).resolve()
    for source in inputs:
        if any(place.exists() and place.samefile(source) for place in (path, path.parent)):
            raise ValueError(f"writing {name} would change the input {source}: choose another path")
    if path.exists() and not (path.is_dir() if kind is FOLDER else path.is_file()):
        raise ValueError(f"cannot write {name}: it is not a {'folder' if kind is FOLDER else 'regular file'}")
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
