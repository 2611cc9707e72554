"""`fastmf explain`."""

import click

import fastmf
from fastmf.cli import names, options
from fastmf.cli.command import INPUT, Command
from fastmf.cli.scoring import typed_ids


@click.command(cls=Command)
@options.model
@click.argument("user")
@click.argument("item")
@click.argument("files", nargs=-1, type=INPUT)
@options.length("-n")
@options.table_output
@names.option
def explain(
    model_file: str,
    user: str,
    item: str,
    files: tuple[str, ...],
    n: int,
    output: str | None,
    name_files: tuple[str, ...],
) -> None:
    """List what adds most to USER's score for ITEM.

    FILES hold the user's rows. Without them the model goes by the items that it knows the user to have.
    """
    from fastmf.data.read.tables import write_table

    model = fastmf.load(model_file)
    user_id = typed_ids((user,), None, model.user_index, "user")[0].as_py()
    item_id = typed_ids((item,), None, model.item_index, "item")[0].as_py()
    reasons = model.explain(user_id, item_id, files or None, n)
    write_table(names.named(reasons.to_batches(), model, name_files), output)
