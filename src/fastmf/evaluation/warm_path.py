"""Fits of one data set that differ only in λ, each going on from the one with the next larger."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastmf.backends.base import ITEMS, Backend
from fastmf.backends.equations import Embedding
from fastmf.models.als import ALS
from fastmf.models.implicit.model import ImplicitALS
from fastmf.models.model import Model
from fastmf.models.training.base import Job
from fastmf.scoring.factors import Factors

ENOUGH_EPOCHS = 10  # A fit that is stopped sooner still depends on where it began.
MAX_FALL = 8  # A fit with a λ this many times larger is no better a start than random vectors.
GROWTH = 1.3  # A dimension that gains this much in an epoch is coming back, however little the loss shows it.


def can_follow(model: Model) -> bool:
    """Whether the fit ends near an optimum of a given objective, and so may start anywhere."""
    if not isinstance(model, ALS | ImplicitALS) or model.nonnegative:
        return False
    return model.regularization != "auto" and (model.epochs or math.inf) >= ENOUGH_EPOCHS


def without_auto(model: Model, job: Job) -> Model:
    """The model with the `alpha` and `confidence` that it would choose in this job."""
    if not isinstance(model, ImplicitALS) or "auto" not in (model.alpha, model.confidence):
        return model
    chosen = model._begin(job).learned()
    return replace(model, alpha=chosen["alpha"], confidence=chosen["confidence"])


def reviving_epoch(training: Any) -> float:
    """An epoch that gives the dimensions which a larger λ has all but removed the strength to grow back."""
    if not training.RATINGS:
        return float(training.epoch(revive=True))
    # Together they then move a prediction by a small share of the ratings' spread.
    training.balance(floor=0.03 * math.prod(training.backend.shape) ** 0.5 / training.rank)
    return float(training.epoch())


class WarmPath:
    def __init__(self, backend: Backend, seed: int) -> None:
        self.job = Job(backend, seed, None)
        self.sides: list[Embedding] = []
        self.regularization = math.inf

    def fit(self, model: Model, tolerance: float, stops: Callable[[], bool]) -> Factors:
        """Go on from the last fit until an epoch takes less than `tolerance` off the loss, or it `stops`."""
        training = model._begin(self.job)
        previous, self.regularization = self.regularization, training.learned()["regularization"]
        if warm := previous <= MAX_FALL * self.regularization:
            training.sides, training.losses = self.sides, [math.inf]
        self.sides, losses = training.sides, training.losses
        strengths: Any = 0
        for epoch in range(model.epochs or training.MAX_EPOCHS):
            losses.append(reviving_epoch(training) if warm and epoch == 0 else training.epoch())
            if not math.isfinite(losses[-1]):
                raise ValueError(f"{model!r} overflowed: its parameters or the values are too large")
            before, strengths = strengths, np.linalg.eigvalsh(training.gram(ITEMS))
            growing = (strengths > GROWTH * before + 1e-6 * (1 + strengths[-1])).any()
            settled = len(losses) > 2 and losses[-2] - losses[-1] <= tolerance * losses[-1]
            if (settled and not growing) or stops():
                break
        return training.result(final=False).factors
