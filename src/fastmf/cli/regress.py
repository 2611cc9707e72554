"""`fastmf regress`: fit a linear regression to a table, and print its coefficients."""

import json
import math
from typing import Any

import click

from fastmf.cli.command import INPUT, Command


@click.command(cls=Command)
@click.argument("file", type=INPUT)
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--feature",
    "features",
    multiple=True,
    metavar="COLUMN",
    help="A column to predict from; repeat for more.  [default: all the others]",
)
@click.option("--weight", metavar="COLUMN", help="A column of sample weights.")
@click.option("--ridge", default=0.0, help="The penalty on the coefficients' squares.")
@click.option("--intercept/--no-intercept", default=True, show_default=True, help="Fit a constant term.")
@click.option("--method", default="auto", help="auto, cholesky, qr, svd, gd or cg.", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every digit.")
def regress(
    file: str,
    target: str,
    features: tuple[str, ...],
    weight: str | None,
    ridge: float,
    intercept: bool,
    method: str,
    as_json: bool,
) -> None:
    """Fit a linear regression and print its coefficients."""
    from fastmf.data.read.columns import position_of
    from fastmf.data.read.tables import read_table
    from fastmf.linear.frames import frame_matrix
    from fastmf.linear.regression import LinearRegression

    table = read_table(file)
    columns = table.column_names
    target = columns[position_of(target, columns, "target")]
    weight = None if weight is None else columns[position_of(weight, columns, "weight")]
    names = [columns[position_of(name, columns, "feature")] for name in features]
    names = names or [name for name in columns if name not in (target, weight)]
    if not names or target in names:
        raise ValueError(f"{file}: the features must be one or more columns other than the target {target!r}")
    if not len(table):
        raise ValueError(f"{file} has no rows")
    y = frame_matrix(table, [target])[0][:, 0]
    weights = None if weight is None else frame_matrix(table, [weight])[0][:, 0]
    try:
        X, _ = frame_matrix(table, names)
    except TypeError as error:
        raise TypeError(f"{error}; choose the columns with --feature") from None

    model = LinearRegression(intercept, ridge, method).fit(X, y, weights)
    if not model.converged_:
        raise ValueError("gradient descent did not converge: leave out --method")
    terms = list(zip(names, model.coef_, model.standard_errors_, strict=True))
    if intercept:
        terms.insert(0, ("(intercept)", model.intercept_, model.intercept_standard_error_))
    summary = {
        "rows": len(y),
        "rank": model.rank_,
        "r2": model.score(X, y, weights),
        "rmse": model.rmse_,
        "condition": model.condition_,
        "method": model.method_,
    }
    click.echo(_as_json(terms, summary) if as_json else _as_text(terms, summary))


def _as_json(terms: list[Any], summary: dict[str, Any]) -> str:
    def finite(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    rows = [
        {"term": term, "coefficient": value, "standard_error": finite(error)} for term, value, error in terms
    ]
    return json.dumps({"terms": rows} | {key: finite(value) for key, value in summary.items()}, indent=2)


def _as_text(terms: list[Any], summary: dict[str, Any]) -> str:
    labels = [term if term.isprintable() else repr(term) for term, _, _ in terms]
    width = max(map(len, ["term", *labels]))
    lines = [f"{'term':<{width}}{'coefficient':>20}{'std. error':>15}{'t':>11}"]
    for label, (_, value, error) in zip(labels, terms, strict=True):
        shown = "-" if math.isnan(error) else f"{error:.6g}"
        t = f"{value / error:.4g}" if error > 0 else "-"
        lines.append(f"{label:<{width}}{value:>20.12g}{shown:>15}{t:>11}")
    lines.append(
        "\n{rows:,} rows, R^2 {r2:.6g}, RMSE {rmse:.6g}, condition {condition:.1e}, {method}".format(
            **summary
        )
    )
    if summary["rank"] is not None and summary["rank"] < len(terms):
        lines.append(
            f"The columns are dependent (rank {summary['rank']}): other coefficients fit as well as these."
        )
    return "\n".join(lines)
