"""Whether a model beats its best baseline: by how much, and how surely."""

from dataclasses import dataclass

import numpy as np

from fastmf.backends.dense import Doubles
from fastmf.evaluation.describing import RANKING_BASELINES, comparisons
from fastmf.evaluation.evaluate import ranking_baselines
from fastmf.fitted.factors import Factors
from fastmf.fitted.scorer import Scorer
from fastmf.selection.holdout import Holdout

FEWEST_USERS = 20  # for an interval


@dataclass(frozen=True)
class Verdict:
    metric: str
    baseline: str
    value: float
    baseline_value: float
    margin: float  # half the width of the 95% interval of their difference
    n_users: int

    def __str__(self) -> str:
        values = f"{self.metric} is {self.value:#.3g} against {self.baseline_value:#.3g}"
        if self.n_users < FEWEST_USERS:
            return f"There are too few held-out users to tell the model from {self.baseline}: {values}."
        difference = self.value - self.baseline_value
        gain = difference if "@" in self.metric else -difference
        judgement = "better than" if gain > 0 else "worse than"
        if abs(difference) <= self.margin:
            judgement = "not clearly different from"
        relative = f" ({difference / self.baseline_value:+.1%})" if self.baseline_value else ""
        return (
            f"The model is {judgement} its best baseline, {self.baseline}: {values}. "
            f"The difference is {difference:+.3g}{relative}, with a 95% interval from "
            f"{difference - self.margin:+.3g} to {difference + self.margin:+.3g} over {self.n_users:,} users."
        )


def verdict(scorer: Scorer, holdout: Holdout, results: dict[str, float]) -> Verdict | None:
    """On an error if `results` have one, else on NDCG, else on the first metric that is a mean over users."""
    judged = [one for one in comparisons(results) if one.baselines and not one.metric.startswith("coverage")]
    if not judged:
        return None
    chosen = min(judged, key=lambda one: ("@" in one.metric, not one.metric.startswith(("rmse", "ndcg"))))
    baseline = max(chosen.baselines, key=chosen.baselines.__getitem__)
    name, _, k = chosen.metric.partition("@")
    if k:
        by_name = {
            RANKING_BASELINES[prefix]: (other, its) for prefix, other, its in ranking_baselines(holdout)
        }
        other, its_holdout = by_name[baseline]
        ours = holdout.rankings(scorer, int(k)).per_user[name]
        theirs = its_holdout.rankings(other, int(k)).per_user[name]
        influences = (ours - ours.mean() - theirs + theirs.mean()) / len(ours)
    else:
        assert isinstance(scorer, Factors)
        influences = _influences(scorer, holdout, name) - _influences(scorer.biases_only(), holdout, name)
    margin = 1.96 * float(np.linalg.norm(influences))
    return Verdict(chosen.metric, baseline, chosen.value, chosen.baselines[baseline], margin, len(influences))


def _influences(scorer: Scorer, holdout: Holdout, metric: str) -> Doubles:
    """What each user's entries move the metric by. Users are independent, where their entries are not."""
    errors = holdout.errors(scorer)
    losses = errors**2 if metric == "rmse" else np.abs(errors)
    weights = np.ones(len(losses)) if holdout.weights is None else holdout.weights.astype(np.float64)
    mean = np.average(losses, weights=weights)
    users = np.unique(holdout.users, return_inverse=True)[1]
    influences = np.bincount(users, weights * (losses - mean)) / weights.sum()
    if metric == "rmse" and mean > 0:
        influences /= 2 * np.sqrt(mean)  # the slope of the root
    return np.asarray(influences, np.float64)
