"""The `fastmf` command: parse options, call the library, print."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from fastmf import __version__
from fastmf.cli.evaluate import evaluate
from fastmf.cli.explain import explain
from fastmf.cli.fold_in import fold_in
from fastmf.cli.impute import impute
from fastmf.cli.info import info
from fastmf.cli.prepare import prepare
from fastmf.cli.regress import regress
from fastmf.cli.scoring import export, predict, recommend, similar
from fastmf.cli.serve import serve
from fastmf.cli.train import train
from fastmf.cli.tune import tune


class _Commands(click.Group):
    def __call__(self, *args: Any, **settings: Any) -> Any:
        """Run as a process of its own."""
        # Searching the imported modules for garbage, also at exit, would be a tenth of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # As an exception, a request to end clears half-written files.
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        return self.main(*args, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """A user's mistake becomes one line and a non-zero exit."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough.
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from error
        except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
            raise click.ClickException(" ".join(str(error).splitlines()) or repr(error)) from error


@click.group(
    cls=_Commands,
    commands=[
        train,
        evaluate,
        predict,
        recommend,
        similar,
        explain,
        serve,
        fold_in,
        tune,
        export,
        prepare,
        impute,
        regress,
        info,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="fastmf")
def main() -> None:
    """Fast matrix factorization that needs no tuning.

    \b
    fastmf train ratings.csv -o model.safetensors
    fastmf recommend model.safetensors -o top10.csv
    """
