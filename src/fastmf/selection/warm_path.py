"""Fits of one data set that differ only in λ, each going on from the one with the next larger."""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from fastmf.backends.base import ITEMS
from fastmf.backends.equations import Embedding
from fastmf.fitted.factors import Factors
from fastmf.selection.loop import Loop
from fastmf.selection.training import Training

MAX_FALL = 8  # A fit with a λ this many times larger is no better a start than random vectors.
GROWTH = 1.3  # A dimension that gains this much in an epoch is coming back, however little the loss shows it.


class PathTraining(Training):
    """A training that ends near an optimum of a given objective, and so may start anywhere."""

    @property
    @abstractmethod
    def regularization(self) -> float: ...

    @abstractmethod
    def revive(self) -> None:
        """Let the dimensions that a larger λ has all but removed grow back, from the next epoch on."""


class WarmPath:
    def __init__(self) -> None:
        self.sides: list[Embedding] = []
        self.regularization = math.inf

    def fit(
        self, training: PathTraining, epochs: int | None, tolerance: float, stops: Callable[..., bool]
    ) -> Factors:
        """Go on from the last fit until an epoch takes less than `tolerance` off the loss, or it `stops`."""
        if self.regularization <= MAX_FALL * training.regularization:
            training.sides = self.sides
            training.losses = [math.inf]
            training.revive()
        self.sides, self.regularization = training.sides, training.regularization
        strengths = np.zeros(training.rank)

        def settled(training: Training, losses: list[float]) -> bool:
            before = strengths.copy()
            strengths[:] = np.linalg.eigvalsh(training.gram(ITEMS))
            growing = (strengths > GROWTH * before + 1e-6 * (1 + strengths[-1])).any()
            if growing or len(training.losses) < 3:
                return False
            return losses[-2] - losses[-1] <= tolerance * losses[-1]

        Loop(callback=stops).run(training, epochs, until=settled)
        return training.factors(training.fetched(final=False), training.units)
