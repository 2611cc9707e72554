"""`fastmf train`, `tune` and `fold-in`: the commands that write a model."""

from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

import fastmf
from fastmf.cli import options
from fastmf.cli.command import FILE, FOLDER, INPUT, Command, remark, say
from fastmf.cli.methods import method_options, new_model, usual_method

if TYPE_CHECKING:
    from fastmf.evaluation.trial import Trial

HELD_OUT = 50_000

model_output = click.option("-o", "--output", required=True, type=FILE, help="The model file to write.")
no_seen = click.option("--no-seen", is_flag=True, help="Leave who saw what out of the model file.")


@click.command(cls=Command)
@options.files
@model_output
@method_options(several=False)
@click.option(
    "--holdout",
    type=click.IntRange(0),
    metavar="ROWS",
    help=f"Judge a trial fit on this many rows, at most a tenth; 0 skips it. [default: {HELD_OUT}]",
)
@click.option("--validation", type=INPUT, metavar="FILE", help="Keep the epoch that does best on this file.")
@click.option("--init", type=INPUT, metavar="MODEL", help="Start from this model's factors, matched by id.")
@click.option("--checkpoint", type=FOLDER, metavar="DIR", help="Save the progress here, and resume from it.")
@options.features
@no_seen
@options.columns
def train(
    files: tuple[str, ...],
    output: str,
    method: str | None,
    holdout: int | None,
    validation: str | None,
    init: str | None,
    no_seen: bool,
    **parameters: Any,
) -> None:
    """Fit a model on all rows, and say how good it is.

    FILES are text, Parquet or sparse-matrix files, or one store.
    """
    from fastmf.data.reading import as_interactions
    from fastmf.evaluation.describing import fit_facts
    from fastmf.evaluation.trial import fit_with_trial, headline

    began, columns = perf_counter(), options.take_columns(parameters)
    extras = {name: parameters.pop(name) for name in ("checkpoint", "user_features", "item_features")}
    extras = options.given(extras | {"init": init and fastmf.load(init)})
    if validation and holdout:
        raise click.UsageError("--validation takes the place of --holdout: give one of them")
    if method:  # Its faults show before the long read.
        early = new_model(method, parameters)
        early._check_parameters()
        if extras.keys() & {"user_features", "item_features"}:
            early._check_takes_features()

    data = fastmf.read(files, **columns)
    method, reason = (method, "") if method else usual_method(data)
    model = new_model(method, parameters)
    model._check_parameters()
    held = as_interactions(fastmf.read(validation, **columns, like=data)) if validation else None
    say(f"data: {data.summary()}")
    say(f"method: {method}" + (reason and f", since {reason}; --method chooses another"))
    in_memory, backend = isinstance(data, fastmf.Interactions), model._backend(data)
    del data

    if held is not None or holdout == 0 or (init and holdout is None):
        model.fit(backend, validation=held, **extras)
    else:
        fit_with_trial(model, backend, holdout or HELD_OUT, _announce, in_memory=in_memory, **extras)
    model.save(output, seen=not no_seen)
    if held is not None:
        say(f"validation, which chose the epoch: {_beside_baseline(headline(model, held))}")
    outcome = ", ".join(f"{name} {value}" for name, value in fit_facts(model).items())
    say(f"saved {output}: {outcome}; {perf_counter() - began:.1f} s")


def _beside_baseline(metrics: dict[str, float]) -> str:
    from fastmf.evaluation.describing import comparison

    return ", ".join("{0} {1} ({3} {2})".format(*row) for row in comparison(metrics))


def _announce(trial: "Trial") -> None:
    sample = f" of a trial on {trial.share_of_users:.1%} of the users" if trial.share_of_users < 1 else ""
    say(f"held out {trial.n_held:,} entries{sample}: {_beside_baseline(trial.metrics)}")


@click.command(cls=Command)
@options.files
@click.option("-o", "--output", type=FILE, help="Refit the best setting on all rows, and write that model.")
@method_options(several=True)
@click.option(
    "--cv", type=click.IntRange(2), default=5, metavar="K", help="The number of folds. [default: 5]"
)
@click.option("--metric", metavar="NAME", help="What to optimize. [default: rmse, or ndcg@10 for counts]")
@no_seen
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
    from fastmf.data.tables import write_table

    data = fastmf.read(files, **options.take_columns(parameters))
    grid = {name: values for name, values in parameters.items() if isinstance(values, list)}
    model = new_model(method or usual_method(data)[0], parameters | {name: grid[name][0] for name in grid})
    remark(f"data: {data.summary()}")
    result = fastmf.tune(model, data, cv=cv, metric=metric, refit=output is not None, **grid)
    if output is not None:
        result.best_model.save(output, seen=not no_seen)
    write_table(result.table)
    remark(
        "best:"
        + "".join(f" --{name.replace('_', '-')} {value}" for name, value in result.best_params.items())
    )


@click.command("fold-in", cls=Command)
@options.model
@click.argument("files", nargs=-1, type=INPUT)
@model_output
@click.option("--replace", is_flag=True, help="A known user's items that FILES leave out no longer count.")
@options.features
@no_seen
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
    rows = fastmf.read(files, **columns, like=model) if files else None
    grown = model.fold_in(rows, replace=replace, **features)
    grown.save(output, seen=not no_seen)
    users, items = (
        len(grown.user_index) - len(model.user_index),
        len(grown.item_index) - len(model.item_index),
    )
    remark(f"saved {output}: {users:,} new users, {items:,} new items")
