"""`fastmf train`."""

from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

import fastmf
from fastmf.cli import options
from fastmf.cli.command import FOLDER, INPUT, Command, say
from fastmf.cli.methods import check_early, method_options, new_model, usual_method

if TYPE_CHECKING:
    from fastmf.evaluation.trial import Trial

HELD_OUT = 50_000


@click.command(cls=Command)
@options.files
@options.model_output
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
@options.no_seen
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
    from fastmf.cli.columns import TrainedColumns
    from fastmf.data.read.reading import as_interactions
    from fastmf.evaluation.describing import fit_facts
    from fastmf.evaluation.trial import fit_with_trial, headline

    began, columns = perf_counter(), options.take_columns(parameters)
    extras = {name: parameters.pop(name) for name in ("checkpoint", "user_features", "item_features")}
    start = fastmf.load(init) if init else None
    extras = options.given(extras | {"init": start})
    if validation and holdout:
        raise click.UsageError("--validation takes the place of --holdout: give one of them")
    check_early(method, parameters)
    if method and extras.keys() & {"user_features", "item_features"}:
        new_model(method, parameters)._check_takes_features()

    if start is not None:
        columns = TrainedColumns.of_model(start).for_files(files, columns)
    data = fastmf.read(files, **columns, like=start)
    method, reason = (method, "") if method else usual_method(data)
    model, trained, held = new_model(method, parameters), TrainedColumns.of_data(data, files, columns), None
    if validation:
        held = as_interactions(fastmf.read(validation, **trained.for_files([validation], columns), like=data))
    say(f"data: {data.summary()}")
    say(f"method: {method}" + (reason and f", since {reason}; --method chooses another"))
    in_memory, backend = isinstance(data, fastmf.Interactions), model._backend(data)
    del data

    if held is not None or holdout == 0 or (init and holdout is None):
        model.fit(backend, validation=held, **extras)
    else:
        fit_with_trial(model, backend, holdout or HELD_OUT, _announce, in_memory=in_memory, **extras)
    trained.keep_in(model)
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
