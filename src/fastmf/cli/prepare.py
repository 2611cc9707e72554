"""`fastmf prepare`."""

from typing import Any

import click

import fastmf
from fastmf.cli import options
from fastmf.cli.command import Command, say


@click.command(cls=Command)
@options.files
@click.option("-o", "--output", required=True, metavar="STORE", help="The folder to write.")
@click.option("--memory", metavar="SIZE", help="The limit, such as 2GB. [default: half of what is usable]")
@click.option(
    "--implicit/--ratings",
    default=None,
    help="Whether values are counts. [default: by their name and spread]",
)
@options.columns
def prepare(files: tuple[str, ...], output: str, **given: Any) -> None:
    """Turn files larger than memory into a store.

    The other commands take it in their place.
    """
    say(f"{output}: {fastmf.prepare(files, output, **given).summary()}")
