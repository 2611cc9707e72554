"""Results in words, for the commands, the report and notebooks."""

from dataclasses import dataclass

from fastmf._system.display import html_table
from fastmf.models.base import Model
from fastmf.selection.metrics import RATING_METRICS

HEADING = ("metric", "model", "baseline", "which is")
RANKING_BASELINES = {
    "baseline_": "popularity",
    "baseline_recent_": "popular lately",
    "baseline_repeat_": "bought before",
}


@dataclass(frozen=True)
class Comparison:
    """One of `evaluate`'s metrics, beside each of its baselines by name."""

    metric: str
    value: float
    baselines: dict[str, float]

    def rows(self) -> list[tuple[str, str, str, str]]:
        """The metric, the model's value, a baseline's and its name. The first two stand once."""
        rows = [("", "", f"{value:#.4g}", name) for name, value in self.baselines.items()]
        first_baseline = rows[0][2:] if rows else ("", "")
        return [(self.metric, f"{self.value:#.4g}", *first_baseline), *rows[1:]]

    def __str__(self) -> str:
        baselines = ", ".join(f"{name} {value:#.4g}" for name, value in self.baselines.items())
        return f"{self.metric} {self.value:#.4g} ({baselines})"


def comparisons(results: dict[str, float]) -> list[Comparison]:
    found = []
    for metric, value in results.items():
        if not metric.startswith("baseline_"):
            names = {"baseline_": "biases alone"} if metric in RATING_METRICS else RANKING_BASELINES
            baselines = {
                name: results[key + metric] for key, name in names.items() if key + metric in results
            }
            found.append(Comparison(metric, value, baselines))
    return found


def comparison_rows(results: dict[str, float]) -> list[tuple[str, str, str, str]]:
    return [row for comparison in comparisons(results) for row in comparison.rows()]


def how_to_read(model: Model, results: dict[str, float]) -> str:
    if model.IMPLICIT:
        return "Higher is better."
    if not any("@" in name for name in results):
        return "Lower errors are better."
    return (
        "Lower errors are better. The rankings (higher is better) ask which items users went on to rate,\n"
        "not how they liked them: the method recommender does far better at that."
    )


class Results(dict[str, float]):
    """A dictionary that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return html_table(comparison_rows(self), HEADING)
