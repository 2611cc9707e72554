"""`fastmf prepare`."""

from typing import Any

import click


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("-o", "--output", required=True, metavar="STORE", help="The folder to write.")
@click.option("--memory", metavar="SIZE", help="The limit, such as 2GB. [default: half of what is usable]")
@click.option(
    "--implicit/--ratings", default=None, help="Whether values are counts. [default: by their name]"
)
@click.option("--user", metavar="COLUMN", help="The users' column, by name or by position from 0.")
@click.option("--item", metavar="COLUMN", help="The items' column.")
@click.option("--value", metavar="COLUMN", help="The ratings or counts, or '' for none.")
@click.option("--weight", metavar="COLUMN", help="The entries' weights.")
@click.option("--time", metavar="COLUMN", help="The times, or '' for none.")
@click.option(
    "--duplicates", metavar="RULE", help="For repeated pairs: last, first, sum, mean, max or error."
)
def prepare(files: tuple[str, ...], output: str, **options: Any) -> None:
    """Turn files larger than memory into a store, which the other commands take in their place."""
    from fastmf.data import preparing

    click.echo(f"{output}: {preparing.prepare(files, output, **options).summary()}", err=True)
