"""An evaluation as one self-contained HTML page."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from html import escape

from fastmf._system.checks import check_integer
from fastmf._system.display import html_table
from fastmf._system.files import replacing
from fastmf._system.progress import progress
from fastmf._system.threads import on_models_threads
from fastmf.data.features.labels import read_names
from fastmf.data.read.reading import as_interactions
from fastmf.evaluation import plots
from fastmf.evaluation.describing import HEADING, comparison_rows, how_to_read
from fastmf.evaluation.evaluate import evaluate, overlap_of, overlap_warning
from fastmf.evaluation.examples import example_lists
from fastmf.evaluation.verdict import verdict
from fastmf.fitted.arguments import Data, FilePath, Table
from fastmf.fitted.factors import factors_of
from fastmf.models.base import Model, fitted_model_of
from fastmf.models.facts import model_facts
from fastmf.selection.holdout import held_out

PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 72rem;
        margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }}
h1 {{ font-size: 1.5rem }}
h2 {{ font-size: 1.1rem; margin: 0 0 .4rem }}
main {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr));
        gap: 2rem 3rem }}
section p {{ color: #555d68; margin: .4rem 0 }}
img {{ width: 100% }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }}
th, td {{ text-align: left; vertical-align: top; padding: .25rem 1rem .25rem 0;
          border-bottom: 1px solid #e6e8eb }}
th {{ font-weight: 600 }}
main td:first-child {{ font-weight: 600; white-space: nowrap }}
.examples table {{ table-layout: fixed; margin: 1rem 0 2rem; font-size: .85rem }}
.verdict {{ font-size: 1.1rem; background: #eef3fb; border-left: 4px solid #1d5fb8; padding: .75rem 1rem }}
.metrics :is(th, td):is(:nth-child(2), :nth-child(3)) {{ white-space: nowrap }}
.warning {{ background: #fff4dc; border-left: 4px solid #c4571a; padding: .5rem 1rem }}
</style>
<h1>{title}</h1>
{verdict}
{warning}
<main>
<section class="metrics"><h2>The model beside its baselines</h2>{metrics}
<p>{reading}</section>
<section><h2>What was measured</h2>{facts}</section>
{charts}
</main>
{examples}
</html>
"""
EXAMPLES = """<section class="examples"><h2>Example lists</h2>
<p>Random users. A tick marks an item that the user went on to choose.</p>{tables}</section>"""


@on_models_threads
def report(
    model: Model,
    data: Data,
    path: FilePath,
    *,
    title: str | None = None,
    k: int = 10,
    metrics: str | Iterable[str] | None = None,
    seen: Data | None = None,
    exclude_seen: bool = True,
    examples: int = 0,
    names: Table | Mapping[int, str] | Mapping[str, str] = (),
) -> dict[str, float]:
    """Write `evaluate`'s results and the charts of `plots` as one HTML file, and return those results.

    It opens with a verdict. It holds no script and no link, and no id of any user or item unless `examples`
    asks for so many users' lists. `names` is a table of ids and titles for those. It needs matplotlib.
    """
    plots.require_matplotlib()
    fitted = fitted_model_of(model)
    check_integer("examples", examples, 0, 1000)
    tables = list(names) if isinstance(names, list | tuple) else [names]
    if tables and not examples:
        raise ValueError("names must go with examples=, since only the example lists show any")
    named = read_names(tables, model.user_index, model.item_index)
    held = as_interactions(data, like=model)
    results = evaluate(model, held, k=k, metrics=metrics, seen=seen, exclude_seen=exclude_seen)
    charts: list[tuple[str, Callable[..., object], str]] = [
        (
            "By user activity",
            partial(plots.by_user_activity, model, held, k=k, seen=seen, exclude_seen=exclude_seen),
            "Held-out entries, in groups of about equal size. 0 stands for users new to the model.",
        ),
        (
            "By item popularity",
            partial(plots.by_item_popularity, model, held, k=k, seen=seen, exclude_seen=exclude_seen),
            "The same entries, grouped by their item. 0 stands for items new to the model.",
        ),
    ]
    of_factors: list[tuple[str, Callable[..., object], str]] = [
        (
            "Learning curve",
            partial(plots.learning_curve, model),
            "If the loss is still falling steeply at the end, more epochs may help.",
        ),
        (
            "Strength of each dimension",
            partial(plots.dimension_strengths, model),
            "If the last bars are near zero or were dropped, a higher rank will not help.",
        ),
    ]
    if factors_of(fitted.scorer) is not None:
        charts += of_factors
    sections = []
    with progress("report", len(charts), " charts", model.verbose) as advance:
        for heading, draw, caption in charts:
            image = f'<img alt="Chart: {heading}" src="data:image/svg+xml;base64,{_drawn(draw)}">'
            sections.append(f"<section><h2>{heading}</h2>{image}<p>{caption}</section>")
            advance(1)
    ranks = any("@" in metric for metric in results)
    if not ranks and not examples:
        exclude_seen, seen = False, None
    holdout = held_out(held, fitted, model._threads, exclude_seen, seen)
    warning = overlap_warning(overlap_of(holdout), model.IMPLICIT)
    judgement = verdict(fitted.scorer, holdout, results)
    lists = example_lists(fitted.scorer, holdout, examples, k, named) if examples else []
    page = PAGE.format(
        title=escape(title or f"Evaluation of {type(model).__name__}"),
        verdict=f'<p class="verdict">{escape(str(judgement))}</p>' if judgement else "",
        warning=warning and f'<p class="warning">{escape(warning)}.</p>',
        metrics=html_table(comparison_rows(results), HEADING),
        reading=how_to_read(model, results),
        facts=html_table((model_facts(model) | {"held-out data": held.summary()}).items()),
        charts="\n".join(sections),
        examples=EXAMPLES.format(tables="\n".join(lists)) if lists else "",
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "replace")
    return results


def _drawn(draw: Callable[..., object]) -> str:
    from matplotlib.figure import Figure

    figure, svg = Figure((6, 3.5), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
