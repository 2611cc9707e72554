"""`fastmf evaluate`."""

from typing import Any

import click

import fastmf
from fastmf.cli import names, options
from fastmf.cli.command import FILE, Command, remark


@click.command(cls=Command)
@options.model
@options.files
@options.length("-k")
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Only this metric; may be repeated.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not a table.")
@click.option("--report", type=FILE, metavar="PAGE", help="Also write an HTML page with charts.")
@click.option(
    "--examples",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Show so many users' lists in the report.",
)
@names.option
@options.seen
@click.option("--keep-seen", is_flag=True, help="Rank seen items too: having one again counts.")
@options.threads
@options.columns
def evaluate(
    model_file: str,
    files: tuple[str, ...],
    k: int,
    metrics: tuple[str, ...],
    as_json: bool,
    report: str | None,
    examples: int,
    name_files: tuple[str, ...],
    seen: str | None,
    keep_seen: bool,
    n_threads: int | None,
    **columns: Any,
) -> None:
    """Measure a model on held-out rows, beside a baseline."""
    import json

    from fastmf.evaluation.describing import comparison_rows, how_to_read

    if report is None and (examples or name_files):
        raise click.UsageError("--examples and --names are for the page that --report writes")
    model = options.load_model(model_file, n_threads)
    held = options.read_log(files, columns, like=model)
    choices: dict[str, Any] = {
        "k": k,
        "metrics": metrics or None,
        "seen": seen,
        "exclude_seen": not keep_seen,
    }
    if report is None:
        results = fastmf.evaluate(model, held, **choices)
    else:
        title = f"{model_file} on {', '.join(files)}"
        results = fastmf.report(
            model, held, report, title=title, examples=examples, names=name_files, **choices
        )
    if as_json:
        click.echo(json.dumps(results))
    else:
        for row in [("metric", "model", "baseline", ""), *comparison_rows(results)]:
            click.echo("{:<14}{:>11}{:>11}  {}".format(*row).rstrip())
        remark(how_to_read(model, results))
