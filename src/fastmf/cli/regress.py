"""`fastmf regress`: fit a linear regression to a table, and print its coefficients."""

import json
import math
from dataclasses import asdict, dataclass

import click

from fastmf.cli.command import INPUT, Command


@dataclass
class Term:
    term: str
    coefficient: float
    standard_error: float


@dataclass
class Report:
    terms: list[Term]
    rows: int
    rank: int | None
    r2: float
    rmse: float
    condition: float
    method: str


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
    from fastmf.linear.frames import Columns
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
    y = Columns.of(table, [target]).matrix()[:, 0]
    weights = None if weight is None else Columns.of(table, [weight]).matrix()[:, 0]
    try:
        Columns.of(table, names)
    except TypeError as error:
        raise TypeError(f"{error}; choose the columns with --feature") from None

    X = table.select(names)
    model = LinearRegression(intercept, ridge, method).fit(X, y, weights)
    if not model.converged_:
        raise ValueError("gradient descent did not converge: leave out --method")
    terms = list(map(Term, names, model.coef_, model.standard_errors_))
    if intercept:
        terms.insert(0, Term("(intercept)", model.intercept_, model.intercept_standard_error_))
    r2 = model.score(X, y, weights)
    report = Report(terms, len(y), model.rank_, r2, model.rmse_, model.condition_, model.method_)
    click.echo(_as_json(report) if as_json else _as_text(report))


def _as_json(report: Report) -> str:
    def with_nulls(fields: list[tuple[str, object]]) -> dict[str, object]:
        """JSON has no NaN or infinity."""
        not_finite = {name for name, value in fields if isinstance(value, float) and not math.isfinite(value)}
        return dict(fields) | dict.fromkeys(not_finite)

    return json.dumps(asdict(report, dict_factory=with_nulls), indent=2)


def _as_text(report: Report) -> str:
    labels = [term.term if term.term.isprintable() else repr(term.term) for term in report.terms]
    width = max(map(len, ["term", *labels]))
    lines = [f"{'term':<{width}}{'coefficient':>20}{'std. error':>15}{'t':>11}"]
    for label, term in zip(labels, report.terms, strict=True):
        error = "-" if math.isnan(term.standard_error) else f"{term.standard_error:.6g}"
        t = f"{term.coefficient / term.standard_error:.4g}" if term.standard_error > 0 else "-"
        lines.append(f"{label:<{width}}{term.coefficient:>20.12g}{error:>15}{t:>11}")
    fit = f"R^2 {report.r2:.6g}, RMSE {report.rmse:.6g}, condition {report.condition:.1e}"
    lines.append(f"\n{report.rows:,} rows, {fit}, {report.method}")
    if report.rank is not None and report.rank < len(report.terms):
        lines.append(
            f"The columns are dependent (rank {report.rank}): other coefficients fit as well as these."
        )
    return "\n".join(lines)
