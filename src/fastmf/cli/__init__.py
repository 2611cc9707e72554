"""The `fastmf` command: parse options, call the library, print."""

from typing import Any

import click

from fastmf import __version__
from fastmf.cli.evaluate import evaluate
from fastmf.cli.impute import impute
from fastmf.cli.info import info
from fastmf.cli.prepare import prepare
from fastmf.cli.regress import regress
from fastmf.cli.scoring import export, predict, recommend, similar
from fastmf.cli.train import fold_in, train, tune


class _Commands(click.Group):
    """Turns a user's mistake into one line and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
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
        fold_in,
        tune,
        export,
        impute,
        info,
        prepare,
        regress,
    ],
)
@click.version_option(__version__, prog_name="fastmf")
def main() -> None:
    """Fast matrix factorization that needs no tuning."""
