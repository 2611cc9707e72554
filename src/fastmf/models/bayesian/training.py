"""Variational Bayes for the rating model: ALS whose penalties are learned along with the factors."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Doubles, Floats, padded_width, random_vectors, slices
from fastmf.backends.equations import CG
from fastmf.models.bayesian.belief import Belief
from fastmf.models.bayesian.posterior import bordered, noise_per_coordinate
from fastmf.models.bayesian.result import with_beliefs
from fastmf.models.bayesian.stored import StoredBelief, mean_of_centers, recenter
from fastmf.models.bayesian.taste_for_new import POOLING, with_taste, without_taste
from fastmf.models.bayesian.who_rated_what import WIDTH, singular_vectors
from fastmf.models.fitted.state import Fitted
from fastmf.models.training.base import Job, Training
from fastmf.models.training.rotation import balancing

# The first beliefs, if biases leave a variance of 1. They are held for WARM_UP epochs. Too much noise at
# the start would lose real dimensions, and so would many useless ones, whose variances count as noise.
FIRST_RANK, FIRST_VARIANCE, FIRST_BIAS_VARIANCE, FIRST_NOISE = 32, 0.11, 0.2, 0.35
WARM_UP = 2
TRIAL = 7  # epochs that new dimensions get before they can be dropped
FAINT = 5e-5  # A dimension is dropped if it adds less than this share of the noise to the predictions.
STILL = 5e-5  # Converged when an epoch moves typical predictions by less than this share of the noise.


@dataclass(frozen=True)
class Trial:
    """The rank that was last tried, with how many entries, and the epoch that ends its trial."""

    rank: int
    entries: int
    end: int


class Variational(Training):
    STATE = (*Training.STATE, "noise", "beliefs", "trial", "probes", "change")

    def __init__(self, job: Job, rank_limit: int, caution: float) -> None:
        """The vectors are solved as if the noise were `caution` times what it is."""
        backend, init = job.backend, job.init and replace(job.init, factors=without_taste(job.init))
        self.rank_limit, self.caution, self.seed = rank_limit, caution, job.seed
        self.max_rank = min(rank_limit, *(int(np.count_nonzero(counts)) for counts in backend.counts))
        continues = init is not None and "noise" in init.learned and init.factors.rank <= self.max_rank
        rank = min(self.max_rank, max(1 if continues else FIRST_RANK, init.factors.rank if init else 1))
        super().__init__(backend, rank, True, job.seed, (-0.17, 0.17))

        left = 1.0 if continues else max(self.baseline[1], 1e-4)
        self.unit, self.warm_up = backend.summary.mean_weight, WARM_UP
        self.noise = FIRST_NOISE * left * self.unit
        if backend.summary.count > 2 * FIRST_RANK * max(backend.shape):
            self.noise *= 2  # Rows this long lose no dimension by it, and converge sooner.
        self.trial = Trial(rank, backend.summary.count, TRIAL)
        self.probes, self.change = np.zeros((2, len(backend.typical_rows[USERS]))), np.inf
        per_dimension = FIRST_VARIANCE * left**0.5 * np.minimum(1, FIRST_RANK / np.arange(1, rank + 1))
        prior, (sums, bases) = np.r_[per_dimension, FIRST_BIAS_VARIANCE], singular_vectors(backend, job.seed)
        self.beliefs = [Belief(s, backend, prior, sums[s], bases[s], job.features[s]) for s in SIDES]

        self.start_alternating(init, nonnegative=False)
        if init is None:
            self.sides[USERS].vectors *= left**0.25
            for side in SIDES:
                self.biases(side)[:] = self.baseline[0][side] / self.units.scale
        elif continues:
            self.carry_beliefs(init)

    def carry_beliefs(self, init: Fitted) -> None:
        """Go on from where another Bayesian fit ended."""
        learned, stored = init.learned, [StoredBelief.of(init, side) for side in SIDES]
        self.noise, self.warm_up = learned["noise"] * self.unit / learned["unit"], 0
        self.biases(USERS)[:] -= mean_of_centers(stored[USERS].center, stored[ITEMS].center)
        for side, own, belief in zip(SIDES, self.sides, self.beliefs, strict=True):
            recenter(own, stored[side].center, stored[1 - side].center, undo=True)
            own.vectors[~self.known(side)] = self.biases(side)[~self.known(side)] = 0
            belief.carry(stored[side], own)
            if "features" in init.factors.sides[side].extras:
                belief.widen_prior(self.full_gram(side), own)
        # More dimensions are worth a new trial only if there are clearly more entries than at the last.
        grown = self.trial.entries >= 1.1 * learned["tried_entries"]
        self.trial = Trial(
            int(learned["tried"]), self.trial.entries if grown else learned["tried_entries"], 1
        )
        if grown and self.rank < self.max_rank:
            self.grow()

    def biases(self, side: int) -> Floats:
        biases = self.sides[side].biases
        assert biases is not None
        return biases

    def full_gram(self, side: int) -> Doubles:
        """Of the means of (vector, bias), without the terms that mix the two."""
        return bordered(self.gram(side), np.square(self.biases(side)).sum(dtype=float))

    @property
    def noises(self) -> Doubles:
        return noise_per_coordinate(self.noise, self.caution, self.rank)

    @property
    def faint(self) -> float:
        return FAINT * self.noise / self.unit

    def epoch(self) -> float:
        """The loss is the variational free energy."""
        if self.warm and self.warm_up and not self.losses:
            self.solve(USERS)  # New users first learn from the items carried over.
        self.solve(ITEMS)
        objective, item_squares = self.solve(USERS)
        grams = [self.full_gram(side) for side in SIDES]
        products = [self.beliefs[side].regression.products(self.sides[side]) for side in SIDES]

        count, learning = self.backend.summary.weighed, len(self.losses) >= self.warm_up
        error = self.expected_error(objective, item_squares, grams[USERS], products[USERS])
        noise = max(error / count, 1e-6 * self.unit)
        settled = len(self.losses) >= self.trial.end and noise > 0.98 * self.noise
        energy, priors = count * (np.log(2 * np.pi * noise * self.units.scale**2) + 1) / 2, []
        for belief, gram, product in zip(self.beliefs, grams, products, strict=True):
            scatter, variances = belief.scatter(gram, product), belief.posterior.prior_variances
            energy += belief.divergence(scatter)
            priors.append(scatter / belief.n_rows if learning else np.diag(variances))
            if learning:
                belief.regression.update(product, variances, belief.information)
        if learning:
            self.noise = noise

        self.change_basis([gram[:-1, :-1] for gram in grams], priors, drop=settled)
        if settled and self.trial.rank == self.rank < self.max_rank:
            self.grow()
        self.measure_change()
        return float(energy)

    def solve(self, side: int) -> tuple[float, Doubles]:
        """Update one side's means and variances. Returns the rows' objective and the neighbours' squares."""
        own, other = self.beliefs[side], self.beliefs[1 - side]
        equations = own.posterior.equations(
            other.posterior, self.noises, other.as_neighbors, own.regression.features, own.regression.slopes
        )
        solver = replace(CG, overshoot=0.5 * bool(self.losses))
        equations = replace(equations, solver=solver, **self.units.reading(self.backend.origin))
        objective = self.backend.solve(side, equations, self.sides[side], self.sides[1 - side])
        squares = self.expected_squares(1 - side)
        own.posterior.update(squares / self.noises)
        return objective, squares

    def expected_squares(self, side: int) -> Doubles:
        """E[(vector, 1)²], averaged over the entries."""
        vectors, totals = self.sides[side].vectors, self.backend.totals[side].astype(np.float32)
        parts = [totals[rows] @ np.square(vectors[rows]) for rows in slices(len(totals), 4096)]
        means = np.array(parts).sum(axis=0, dtype=np.float64)[: self.rank]
        spread = self.beliefs[side].weight_at @ self.beliefs[side].posterior.variances[:, :-1]
        return np.r_[(means + spread) / self.backend.summary.weight, 1]

    def expected_error(
        self, objective: float, item_squares: Doubles, gram: Doubles, products: Doubles
    ) -> float:
        """E[Σ w (r − r̂)²]: the users' objective less its prior terms, plus the variances that it lacks."""
        users, items = self.beliefs
        prior_terms = gram.diagonal() - 2 * (users.regression.slopes * products).sum(axis=0)
        error = objective - prior_terms @ (self.noises / users.posterior.prior_variances)
        error += users.weight_at @ users.posterior.variances @ item_squares
        return float(error + items.weight_at @ items.posterior.variances[:, -1])

    def change_basis(self, grams: list[Doubles], priors: list[Doubles], drop: bool) -> None:
        """Rotate until both sides' second moments are diagonal, as the variances assume.

        Faint dimensions are dropped or else kept from dying out: while the noise falls they may yet be seen.
        """
        means = [gram / belief.n_rows for gram, belief in zip(grams, self.beliefs, strict=True)]
        spreads = [np.diag(belief.summed_variances[:-1] / belief.n_rows) for belief in self.beliefs]
        bases = balancing(means[USERS] + spreads[USERS], means[ITEMS] + spreads[ITEMS])[:2]
        strengths = np.prod([(means[side] @ bases[side] * bases[side]).sum(axis=0) for side in SIDES], axis=0)
        keep = (strengths >= min(self.faint, strengths.max())) | (not drop)
        revival = (self.faint / strengths.clip(1e-6 * self.faint, self.faint))[keep] ** 0.25
        for side, belief in enumerate(self.beliefs):
            self.transform(side, bases[side][:, keep] * revival)
            belief.transform(bordered(bases[side][:, keep], 1), priors[side])
        self.rank = int(keep.sum())

    def grow(self) -> None:
        """Try more dimensions, which start faint."""
        rank, size = min(self.max_rank, padded_width(2 * self.rank)), self.faint**0.25
        for side, own in enumerate(self.sides):
            vectors = random_vectors(
                len(own.vectors), rank, -size, size, self.seed + rank + side, self.n_threads
            )
            vectors[:, : self.rank] = own.vectors[:, : self.rank]
            vectors[~self.known(side)] = 0
            own.vectors = vectors
            self.beliefs[side].add_dimensions(rank - self.rank)
        self.rank, self.trial = rank, Trial(rank, self.trial.entries, len(self.losses) + TRIAL)

    def measure_change(self) -> None:
        """How far some typical predictions have moved, as a share of the noise: since the last epoch or, if
        they only swing, since the one before."""
        users, items = self.backend.typical_rows[USERS], self.backend.typical_rows[ITEMS][::-1]
        products = np.einsum("ij,ij->i", self.sides[USERS].vectors[users], self.sides[ITEMS].vectors[items])
        probes = products + self.biases(USERS)[users] + self.biases(ITEMS)[items]
        self.change = float(np.mean((probes - self.probes) ** 2, axis=1).min() * self.unit / self.noise)
        self.probes = np.stack([probes, self.probes[0]])

    @property
    def converged(self) -> bool:
        # The ridges of side features creep on long after the predictions have stopped improving.
        still = STILL * (2 if any(belief.given for belief in self.beliefs) else 1)
        return len(self.losses) > self.trial.end and self.change < still

    def learned(self) -> dict[str, Any]:
        numbers = {"noise": self.noise, "unit": self.unit, "caution": self.caution, POOLING: 0.0}
        trial = {"tried": self.trial.rank, "tried_entries": self.trial.entries}
        return super().learned() | {"training_mean": self.units.mean} | numbers | trial

    def result(self, final: bool) -> Fitted:
        fitted = with_beliefs(self, self.beliefs, self.sides if final else deepcopy(self.sides))
        if self.beliefs[ITEMS].given and self.rank < self.rank_limit:
            return with_taste(fitted, self.backend, self.beliefs[ITEMS].regression.features[:, WIDTH:])
        return fitted
