"""`--names`: titles beside the ids that a command prints."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from fastmf.cli.command import INPUT

if TYPE_CHECKING:
    import pyarrow as pa

    from fastmf.models.base import Model

option = click.option(
    "--names",
    "name_files",
    multiple=True,
    type=INPUT,
    metavar="FILE",
    help="A table of item ids and titles, to show beside them. Give it again for users' names.",
)


def named(
    tables: Iterable["pa.RecordBatch"], model: "Model", paths: tuple[str, ...], neighbors: str = "item"
) -> Iterator["pa.RecordBatch"]:
    """Each with item_name after item, and so on. `neighbors` says what the column neighbor holds."""
    from fastmf.data.features.labels import read_names

    by_role = read_names(paths, model.user_index, model.item_index)
    for table in tables:
        for column, role in (("user", "user"), ("item", "item"), ("neighbor", neighbors)):
            if column in table.column_names and role in by_role:
                after = table.column_names.index(column) + 1
                table = table.add_column(after, f"{column}_name", by_role[role].of(table[column]))
        yield table
