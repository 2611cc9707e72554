"""`fastmf tune`."""

from typing import Any

import click

import fastmf
from fastmf.cli import options
from fastmf.cli.command import FILE, Command, remark
from fastmf.cli.methods import check_early, method_options, new_model, usual_method


@click.command(cls=Command)
@options.files
@click.option("-o", "--output", type=FILE, help="Refit the best setting on all rows, and write that model.")
@method_options(several=True)
@click.option(
    "--cv", type=click.IntRange(2), default=5, metavar="K", help="The number of folds. [default: 5]"
)
@click.option("--metric", metavar="NAME", help="What to optimize. [default: rmse, or ndcg@10 for counts]")
@options.no_seen
@options.columns
def tune(
    files: tuple[str, ...],
    output: str | None,
    method: str | None,
    cv: int,
    metric: str | None,
    no_seen: bool,
    **parameters: Any,
) -> None:
    """Cross-validate every combination of the values given.

    The table goes to standard output as CSV. For example:

    \b
    fastmf tune ratings.csv --method als --rank 16,32 --regularization 3,10,30
    """
    from fastmf.data.read.tables import write_table

    columns = options.take_columns(parameters)
    grid = {name: values for name, values in parameters.items() if isinstance(values, list)}
    first = parameters | {name: values[0] for name, values in grid.items()}
    for change in [{}, *({name: value} for name, values in grid.items() for value in values)]:
        check_early(method, first | change)
    data = options.read_log(files, columns)
    model = new_model(method or usual_method(data, "implicit")[0], first)
    if not data.skipped:
        remark(f"data: {data.summary()}")
    result = fastmf.tune(model, data, cv=cv, metric=metric, refit=output is not None, **grid)
    if output is not None:
        result.best_model.save(output, seen=not no_seen)
    write_table(result.table)
    if best := [f"--{name.replace('_', '-')} {value}" for name, value in result.best_params.items()]:
        remark(f"best: {' '.join(best)}")
