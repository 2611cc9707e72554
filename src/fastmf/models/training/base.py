"""A fit in progress. Each method supplies its own epoch."""

from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastmf._system.limits import require_memory
from fastmf.backends.base import ITEMS, SIDES, USERS, Backend
from fastmf.backends.dense import Doubles, Floats, cross, multiply, padded_width, random_vectors, zeros
from fastmf.backends.equations import Embedding
from fastmf.models.fitted.side_features import SideFeatures
from fastmf.models.fitted.state import Fitted
from fastmf.models.fitted.units import Units
from fastmf.models.training.baseline import fit_biases
from fastmf.scoring.factors import ROLES, Factors, Side


@dataclass(frozen=True, eq=False)
class Job:
    """What a method needs to begin."""

    backend: Backend
    seed: int
    init: Fitted | None
    features: tuple[SideFeatures | None, ...] = (None, None)


def check_finite(number: float) -> None:
    if not np.isfinite(number):
        raise ValueError(
            "the fit overflowed: the values, the weights or the parameters are too extreme for 32-bit floats"
        )


def require_room(backend: Backend, rank: int, extra_floats: int = 0) -> None:
    """Refuse a fit whose factors, with this much more for each row, cannot be held."""
    width, (n_users, n_items) = padded_width(rank), backend.shape
    purpose = f"rank {rank} for {n_users:,} users and {n_items:,} items"
    require_memory(4 * (n_users + n_items) * (width + 4 + extra_floats) + 120 * width**2, purpose)


class Training(ABC):
    STATE: ClassVar[tuple[str, ...]] = ("sides", "rank", "losses")  # what changes from epoch to epoch
    MAX_EPOCHS: ClassVar[int] = 100
    TOLERANCE: ClassVar[float] = 2e-4  # converged when an epoch takes less than this share off the loss
    RATINGS: ClassVar[bool] = True

    def __init__(
        self, backend: Backend, rank: int, biased: bool, seed: int, spread: tuple[float, float]
    ) -> None:
        """The vectors start uniform over `spread`."""
        self.backend, self.rank, self.biased, self.n_threads = backend, rank, biased, backend.n_threads
        self.units = Units.of(backend, biased) if self.RATINGS else Units()
        self.losses: list[float] = []
        self.warm = False
        self.sides = [
            Embedding(
                random_vectors(n, rank, *spread, 2 * seed + side, self.n_threads),
                zeros(n) if biased else None,
            )
            for side, n in enumerate(backend.shape)
        ]
        for own, counts in zip(self.sides, backend.counts, strict=True):
            own.vectors[np.flatnonzero(counts == 0)] = 0

    @abstractmethod
    def epoch(self) -> float:
        """Improve both sides and return the loss in the data's units."""

    def step(self) -> float:
        """An epoch, put on record."""
        with np.errstate(all="ignore"):
            self.losses.append(self.epoch())
        check_finite(self.losses[-1])
        return self.losses[-1]

    @property
    def converged(self) -> bool:
        recent = self.losses[-3:]
        return len(recent) == 3 and max(recent) - min(recent) <= 2 * self.TOLERANCE * abs(recent[-1])

    @cached_property
    def baseline(self) -> tuple[list[Floats], float]:
        return fit_biases(self.backend)

    def finish(self) -> None:  # noqa: B027
        """Free what only epochs need."""

    def learned(self) -> dict[str, Any]:
        return {"scale": self.units.scale}

    def start_alternating(self, init: Fitted | None, nonnegative: bool) -> None:
        """From `init`, or else from the random users alone, since the items are solved first."""
        if init is None:
            self.sides[ITEMS].vectors[:] = 0
        else:
            self.warm_start(init.factors, nonnegative)

    def warm_start(self, init: Factors, nonnegative: bool = False) -> None:
        """Carry rows over by id. Other rows and dimensions keep a tenth of their random start."""
        shared = min(self.rank, init.rank)
        for side, own, old in zip(SIDES, self.sides, init.sides, strict=True):
            codes = old.ids.locate(self.backend.ids[side], ROLES[side])
            rows = np.flatnonzero((codes >= 0) & old.known[codes])
            carried = self.units.entering(old, codes[rows], self.biased)
            own.vectors *= 0.1
            own.vectors[rows, :shared] += carried.vectors[:, :shared] - 0.999 * own.vectors[rows, :shared]
            if nonnegative:
                own.vectors.clip(min=0, out=own.vectors)
            if own.biases is not None and carried.biases is not None:
                own.biases[rows] = carried.biases
                if side == USERS and init.biased:
                    own.biases[rows] += (init.mean - self.units.mean) / self.units.scale
        self.warm = True

    def gram(self, side: int) -> Doubles:
        vectors = self.sides[side].vectors
        gram = cross(vectors, vectors, self.n_threads)[: self.rank, : self.rank]
        check_finite(gram.trace())
        return gram

    def transform(self, side: int, matrix: Doubles) -> None:
        """vectors ← vectors @ matrix, in place unless the width changes."""
        own = self.sides[side]
        same_width = padded_width(matrix.shape[1]) == own.vectors.shape[1]
        own.vectors = multiply(own.vectors, matrix, self.n_threads, own.vectors if same_width else None)

    def move_to(self, backend: Backend) -> None:
        """Go on with other entries of the same users and items."""
        self.backend, self.losses, self.warm = backend, [], True
        self.units = Units.of(backend, self.biased) if self.RATINGS else Units()

    def known(self, side: int) -> NDArray[np.bool_]:
        return self.backend.counts[side] > 0

    def factors(self, sides: list[Embedding], units: Units) -> Factors:
        """`sides`, scaled in place to `units`, which need not be the data's."""
        summary, fitted = self.backend.summary, []
        for side, own in enumerate(sides):
            counts, known = self.backend.counts[side].astype(np.int32), self.known(side)
            vectors, biases = units.leaving(own, self.rank)
            unknown = np.flatnonzero(~known)
            vectors[unknown] = biases[unknown] = 0
            fitted.append(Side(self.backend.ids[side], vectors, biases, counts, known))
        if not self.RATINGS:
            return Factors((fitted[USERS], fitted[ITEMS]), 0.0, False, 0.0, None)
        average, low, high = (
            self.backend.origin + value for value in (summary.mean, summary.low, summary.high)
        )
        if units != self.units:
            average, low, high = (self.units.standardized(value) for value in (average, low, high))
        return Factors((fitted[USERS], fitted[ITEMS]), units.mean, self.biased, average, (low, high))

    def view(self) -> Factors:
        """The factors in training units, without a copy."""
        return self.factors(self.sides, Units())

    def result(self, final: bool) -> Fitted:
        """The model as it stands. A `final` one takes over the training's arrays."""
        return Fitted(self.factors(self.sides if final else deepcopy(self.sides), self.units), self.learned())
