"""`fastmf impute`."""

import os
from typing import TYPE_CHECKING, Any

import click

import fastmf
from fastmf.cli import options
from fastmf.cli.command import INPUT, Command, remark

if TYPE_CHECKING:
    import pyarrow as pa


@click.command(cls=Command)
@click.argument("file", type=INPUT)
@options.table_output
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Neither use nor fill this column; may be repeated."
)
@click.option(
    "--header/--no-header", default=None, help="Whether the first row holds names. [default: guess]"
)
@click.option("--rank", type=int, metavar="N", help="The most dimensions to use.")
@click.option(
    "--clip/--no-clip", default=None, help="Keep estimates inside each column's range. [default: clip]"
)
@options.seed
@options.threads
def impute(
    file: str, output: str | None, keep: tuple[str, ...], header: bool | None, **parameters: Any
) -> None:
    """Fill the gaps in a table's numeric columns. Text columns and known cells stay as they are."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from fastmf.data.arrays import plain
    from fastmf.data.read.columns import position_of
    from fastmf.data.read.tables import names_parquet, read_table, write_table

    table = read_table(file, text_columns=() if names_parquet(file) else keep, header=header)
    kept = {position_of(name, table.column_names, "kept") for name in keep}
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    numeric = [
        at
        for at, column in enumerate(table.columns)
        if at not in kept and any(test(column.type) for test in kinds) and column.null_count < len(column)
    ]
    if not numeric:
        raise ValueError(f"{file} has no numeric column to fill")
    filled = fastmf.LowRankImputer(**options.given(parameters)).fit_transform(table.select(numeric))

    texts = None
    if os.path.isfile(file) and not names_parquet(output):
        texts = read_table(file, text_columns=[*keep, *table.select(numeric).column_names], header=header)
    n_gaps = 0
    for at, column in zip(numeric, filled.columns, strict=True):
        given, cells = plain(table.column(at)), plain(column)
        gaps = pc.is_null(given, nan_is_null=True)
        if texts is not None and _can_stay(text := plain(texts.column(at)), given, gaps):
            cells = pc.if_else(gaps, cells.cast(text.type), text) if gaps.true_count else text
        table, n_gaps = table.set_column(at, table.column_names[at], cells), n_gaps + gaps.true_count
    write_table(table, output)
    remark(f"filled {n_gaps:,} cells; the numeric columns were {', '.join(filled.column_names)}")


def _can_stay(text: "pa.Array", numbers: "pa.Array", gaps: "pa.Array") -> bool:
    """Whether the known cells mean the same in the output as they are spelled: 1.50 does, 1,50 does not."""
    import numpy as np
    import pyarrow.compute as pc

    from fastmf.data.arrays import to_numpy
    from fastmf.data.read.cells import matching

    text, numbers = (cells.filter(pc.invert(gaps)) for cells in (text, numbers))
    if matching(text, r"(?i)^(true|false)$").all():
        return not gaps.true_count
    return bool(matching(text, r"^-?(\d+\.?\d*|\.\d+)([eE]-?\d+)?$").all()) and np.array_equal(
        to_numpy(text.cast("float64")), to_numpy(numbers.cast("float64", safe=False))
    )
