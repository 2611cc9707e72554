"""`fastmf fold-in`."""

from typing import Any

import click

from fastmf.cli import options
from fastmf.cli.command import INPUT, Command, remark


@click.command("fold-in", cls=Command)
@options.model
@click.argument("files", nargs=-1, type=INPUT)
@options.model_output
@click.option("--replace", is_flag=True, help="A known user's items that FILES leave out no longer count.")
@options.features
@options.no_seen
@options.threads
@options.columns
def fold_in(
    model_file: str,
    files: tuple[str, ...],
    output: str,
    replace: bool,
    no_seen: bool,
    n_threads: int | None,
    **rest: Any,
) -> None:
    """Add new users and items to a model without refitting it.

    For a user whom the model knows, give all of that user's rows.
    """
    columns, features = options.take_columns(rest), options.given(rest)
    if not files and not features:
        raise click.UsageError("there is nothing to fold in: give FILES, --user-features or --item-features")
    model = options.load_model(model_file, n_threads)
    rows = options.read_log(files, columns, like=model) if files else None
    grown = model.fold_in(rows, replace=replace, **features)
    grown.save(output, seen=not no_seen)
    users = len(grown.user_index) - len(model.user_index)
    items = len(grown.item_index) - len(model.item_index)
    remark(f"saved {output}: {users:,} new users, {items:,} new items")
