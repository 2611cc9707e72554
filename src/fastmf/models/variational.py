"""Variational Bayes for the rating model: ALS whose penalties are learned along with the factors."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Doubles, padded_width, random_vectors, slices
from fastmf.backends.equations import CG
from fastmf.models.model import Job
from fastmf.models.posterior import N_LEVELS, Posterior, mean_of_centers, recenter, weight_levels
from fastmf.models.regression import FeatureRegression
from fastmf.models.rotation import balancing
from fastmf.models.training import Fitted, Training
from fastmf.models.who_rated_what import (
    CONSTANT,
    LOG_COUNT,
    WIDTH,
    features_of,
    singular_vectors,
    typical_count,
)
from fastmf.scoring.factors import ROLES

# The first beliefs, for ratings of variance 1. They are held for WARM_UP epochs. Too much noise at the
# start would lose real dimensions, and so would many useless ones, whose variances count as noise.
FIRST_RANK, FIRST_VARIANCE, FIRST_BIAS_VARIANCE, FIRST_NOISE = 32, 0.09, 0.2, 0.25
WARM_UP = 2
TRIAL = 7  # epochs that new dimensions get before they can be dropped
FAINT = 5e-5  # A dimension is dropped if it adds less than this share of the noise to the predictions.
TOL=5e-5


class Variational(Training):
    STATE = (*Training.STATE, "noise", "posteriors", "regressions", "tried", "trial_end", "probes", "change")

    def __init__(self, job: Job, max_rank: int) -> None:
        backend, init = job.backend, job.init
        beliefs = init is not None and "noise" in init.learned and init.factors.rank <= max_rank
        rank = min(max_rank, max(1 if beliefs else FIRST_RANK, init.factors.rank if init else 1))
        super().__init__(backend, rank, True, job.seed, (-0.17, 0.17), room=max_rank)
        self.max_rank, self.seed, self.unit = max_rank, job.seed, backend.summary.mean_weight
        self.noise, self.warm_up = FIRST_NOISE * self.unit, WARM_UP
        # The rank last tried, with how many entries, and the epoch that ends its trial.
        self.tried, self.tried_entries, self.trial_end = rank, backend.summary.count, TRIAL
        self.probes, self.change = np.zeros(len(backend.typical_rows[USERS])), np.inf
        first = np.r_[FIRST_VARIANCE * np.minimum(1, FIRST_RANK / np.arange(1, rank + 1)), FIRST_BIAS_VARIANCE]
        self.posteriors = [
            Posterior(weight_levels(totals, self.unit), first.copy(), np.zeros((N_LEVELS, rank + 1)))
            for totals in backend.totals
        ]
        sums, self.bases = singular_vectors(backend, job.seed)

        # How a side's rows, their weight and each row's neighbours are spread over the levels.
        self.row_levels, self.weight_levels, self.neighbor_levels, self.regressions = [], [], {}, []
        for side, totals in enumerate(backend.totals):
            blend, counts = self.posteriors[side].blend(totals), backend.counts[side]
            self.row_levels.append((counts > 0).astype(np.float32) @ blend)
            self.weight_levels.append(totals.astype(np.float32) @ blend)
            self.neighbor_levels[1 - side] = backend.add_neighbors(1 - side, blend, weighted=True)
            features = features_of(sums[side], counts, typical_count(counts))
            groups = [slice(LOG_COUNT, WIDTH), slice(LOG_COUNT)]
            self.regressions.append(FeatureRegression(features, blend, groups, rank + 1, self.n_threads))
        if init is None:
            self.sides[ITEMS].vectors[:] = 0
        else:
            self.warm_start(init.factors)
            if beliefs:
                self.carry_beliefs(init)

    def carry_beliefs(self, init: Fitted) -> None:
        """Go on from where another Bayesian fit ended."""
        learned = init.learned
        self.noise, self.warm_up = learned["noise"] * self.unit / learned["unit"], 0
        self.tried, self.trial_end = int(learned["tried"]), 1
        centers = [learned[f"{role}.cold_slopes"][0] for role in ROLES]
        self.sides[USERS].biases -= mean_of_centers(*centers)  # type: ignore[operator]
        for side, role, own, posterior in zip(SIDES, ROLES, self.sides, self.posteriors, strict=True):
            recenter(own, centers[side], centers[1 - side], undo=True)
            old = Posterior(*(learned[f"{role}.{name}"] for name in ("levels", "prior_variances", "variances")))
            posterior.prior_variances, posterior.variances = old.prior_variances, old.blend(posterior.levels) @ old.variances
            regression = self.regressions[side]
            regression.start_from(regression.products(own), learned[f"{role}.ridges"])
            own.vectors[self.backend.counts[side] == 0] = 0
        if self.tried_entries < 1.1 * learned["tried_entries"]:
            self.tried_entries = learned["tried_entries"]
        elif self.rank < self.max_rank:
            self.grow()

    def expected_squares(self, side: int) -> Doubles:
        """E[(vector, 1)²], averaged over the entries."""
        vectors, totals = self.sides[side].vectors, self.backend.totals[side].astype(np.float32)
        parts = [totals[rows] @ np.square(vectors[rows]) for rows in slices(len(totals), 4096)]
        means = np.sum(parts, axis=0, dtype=np.float64)[: self.rank]
        spread = self.weight_levels[side] @ self.posteriors[side].variances[:, :-1]
        return np.r_[(means + spread) / self.backend.summary.weight, 1]

    def solve(self, side: int) -> tuple[float, Doubles]:
        """Update one side's means and variances. Returns the rows' objective and the neighbours' squares."""
        own, other, regression = self.posteriors[side], self.posteriors[1 - side], self.regressions[side]
        equations = replace(
            own.equations(other, self.noise, self.neighbor_levels[side], regression.features, regression.slopes),
            solver=replace(CG, overshoot=0.5 * bool(self.losses)),
            **self.units.reading(self.backend.origin),
        )
        objective = self.backend.solve(side, equations, self.sides[side], self.sides[1 - side])
        squares = self.expected_squares(1 - side)
        own.variances = 1 / (1 / own.prior_variances + own.levels[:, None] * squares / self.noise)
        return objective, squares

    def epoch(self) -> float:
        """The loss is the variational free energy."""
        if self.warm and self.warm_up and not self.losses:
            self.solve(USERS)  # New users first learn from the items carried over.
        self.solve(ITEMS)
        objective, squares = self.solve(USERS)
        grams = [bordered(self.gram(side), np.square(self.sides[side].biases).sum(dtype=float)) for side in SIDES]
        products = [self.regressions[side].products(self.sides[side]) for side in SIDES]

        # The expected squared error: the users' objective less its prior terms, plus the variances' share.
        users, items = self.posteriors
        prior_terms = grams[USERS].diagonal() - 2 * (self.regressions[USERS].slopes * products[USERS]).sum(axis=0)
        error = objective - prior_terms @ (self.noise / users.prior_variances)
        error += self.weight_levels[USERS] @ users.variances @ squares
        error += self.weight_levels[ITEMS] @ items.variances[:, -1]
        count, learning = self.backend.summary.weighed, len(self.losses) >= self.warm_up
        noise = max(error / count, 1e-6 * self.unit)
        settled = len(self.losses) >= self.trial_end and noise > 0.98 * self.noise
        energy = count * (np.log(2 * np.pi * noise * self.units.scale**2) + 1) / 2

        prior_covariances = []
        for side, posterior, regression in zip(SIDES, self.posteriors, self.regressions, strict=True):
            levels, shares = self.row_levels[side], posterior.variances / posterior.prior_variances
            residual = regression.residual_gram(grams[side], products[side]) + np.diag(levels @ posterior.variances)
            energy += (residual.diagonal() / posterior.prior_variances - levels @ (1 + np.log(shares))).sum() / 2
            prior_covariances.append(residual / levels.sum() if learning else np.diag(posterior.prior_variances))
            if learning:
                regression.update(products[side], posterior.prior_variances, 1 - shares)
        self.noise = noise if learning else self.noise
        self.change_basis([gram[:-1, :-1] for gram in grams], prior_covariances, settled)
        self.measure_change()
        return float(energy)

    def change_basis(self, grams: list[Doubles], prior_covariances: list[Doubles], settled: bool) -> None:
        """Rotate so that both sides' second moments are diagonal, as the variances assume; adjust the rank."""
        spreads = [levels @ p.variances[:, :-1] for levels, p in zip(self.row_levels, self.posteriors, strict=True)]
        sizes = [levels.sum() for levels in self.row_levels]
        bases = balancing(*((grams[side] + np.diag(spreads[side])) / sizes[side] for side in SIDES))[:2]
        strengths = np.prod([(grams[side] @ bases[side] * bases[side]).sum(axis=0) / sizes[side] for side in SIDES], 0)
        # While the noise still falls, faint dimensions are kept from dying out: they may yet be seen.
        faint = FAINT * self.noise / self.unit
        keep = (strengths >= min(faint, strengths.max())) | (not settled)
        revival = (faint / strengths.clip(1e-20 * faint, faint))[keep] ** 0.25
        for side, posterior in enumerate(self.posteriors):
            self.transform(side, bases[side][:, keep] * revival)
            matrix = bordered(bases[side][:, keep], 1)
            self.regressions[side].transform(matrix, posterior.prior_variances)
            posterior.variances = posterior.variances @ matrix**2
            posterior.prior_variances = (prior_covariances[side] @ matrix * matrix).sum(axis=0).clip(1e-8)
        self.rank = int(keep.sum())
        if settled and self.tried == self.rank < self.max_rank:
            self.grow()

    def grow(self) -> None:
        """Try more dimensions: faint ones, with the prior of the weakest."""
        rank, size = min(self.max_rank, padded_width(2 * self.rank)), (FAINT * self.noise / self.unit) ** 0.25
        places = [self.rank] * (rank - self.rank)
        for side, own, posterior in zip(SIDES, self.sides, self.posteriors, strict=True):
            vectors = random_vectors(len(own.vectors), rank, -size, size, self.seed + rank + side, self.n_threads)
            vectors[:, : self.rank] = own.vectors[:, : self.rank]
            vectors[self.backend.counts[side] == 0] = 0
            own.vectors = vectors
            posterior.prior_variances = np.insert(posterior.prior_variances, places, posterior.prior_variances[-2])
            posterior.variances = np.insert(posterior.variances, places, posterior.variances[:, [-2]], axis=1)
            self.regressions[side].insert(places)
        self.rank, self.tried, self.trial_end = rank, rank, len(self.losses) + TRIAL

    def measure_change(self) -> None:
        """How far this epoch has moved some typical predictions, as a share of the noise."""
        users, items = (own[rows] for own, rows in zip(self.sides, self.backend.typical_rows, strict=True))
        probes = np.einsum("ij,ij->i", users.vectors, items.vectors[::-1]) + users.biases + items.biases[::-1]
        self.probes, self.change = probes, float(np.mean((probes - self.probes) ** 2) * self.unit / self.noise)

    @property
    def converged(self) -> bool:
        return len(self.losses) > self.trial_end and self.change < TOL

    def result(self, final: bool) -> Fitted:
        sides = self.sides if final else deepcopy(self.sides)
        learned = self.learned() | {"noise": self.noise, "unit": self.unit, "training_mean": self.units.mean}
        learned |= {"tried": self.tried, "tried_entries": self.tried_entries}
        cold_slopes = [regression.cold_slopes(CONSTANT) for regression in self.regressions]
        for side, role in enumerate(ROLES):
            recenter(sides[side], cold_slopes[side][0], cold_slopes[1 - side][0])
            state: dict[str, Any] = vars(self.posteriors[side]) | {
                "slopes": self.regressions[side].slopes.copy(),
                "ridges": self.regressions[side].ridges.copy(),
                "cold_slopes": cold_slopes[side],
                "typical_count": typical_count(self.backend.counts[side]),
            }
            learned |= {f"{role}.{name}": value for name, value in state.items()}
        factors = self.factors(sides, self.units)
        for side, totals, basis in zip(factors.sides, self.backend.totals, self.bases, strict=True):
            side.extras.update(totals=totals.astype(np.float32)[:, None], basis=basis)
        mean = factors.mean + self.units.scale * mean_of_centers(cold_slopes[USERS][0], cold_slopes[ITEMS][0])
        return Fitted(replace(factors, mean=mean), learned)


def bordered(matrix: Doubles, corner: float) -> Doubles:
    """A matrix over vectors extended to (vector, bias)."""
    out = np.zeros(np.add(matrix.shape, 1))
    out[:-1, :-1], out[-1, -1] = matrix, corner
    return out
