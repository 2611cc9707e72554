"""The state of a variational fit: how it starts, grows and becomes a model. `Variational` has the epoch."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Doubles, Floats, padded_width, random_vectors
from fastmf.models.model import Job
from fastmf.models.posterior import N_LEVELS, Posterior, bordered, mean_of_centers, recenter, weight_levels
from fastmf.models.regression import FeatureRegression
from fastmf.models.taste_for_new import POOLING, with_taste, without_taste
from fastmf.models.training import Fitted, Training
from fastmf.models.who_rated_what import CONSTANT, GROUPS, WIDTH, features_of, singular_vectors, typical_count
from fastmf.scoring.factors import ROLES

# The first beliefs, if biases leave a variance of 1. They are held for WARM_UP epochs. Too much noise at
# the start would lose real dimensions, and so would many useless ones, whose variances count as noise.
FIRST_RANK, FIRST_VARIANCE, FIRST_BIAS_VARIANCE, FIRST_NOISE = 32, 0.11, 0.2, 0.35
WARM_UP = 2
TRIAL = 7  # epochs that new dimensions get before they can be dropped
FAINT = 5e-5  # A dimension is dropped if it adds less than this share of the noise to the predictions.


class Beliefs(Training):
    STATE = (*Training.STATE, "noise", "posteriors", "regressions", "tried", "trial_end", "probes", "change")

    def __init__(self, job: Job, max_rank: int, caution: float) -> None:
        """The vectors are solved as if the noise were `caution` times what it is."""
        backend, init = job.backend, job.init and replace(job.init, factors=without_taste(job.init))
        self.rank_limit = max_rank
        max_rank = min(max_rank, *(int(np.count_nonzero(counts)) for counts in backend.counts))
        beliefs = init is not None and "noise" in init.learned and init.factors.rank <= max_rank
        rank = min(max_rank, max(1 if beliefs else FIRST_RANK, init.factors.rank if init else 1))
        super().__init__(backend, rank, True, job.seed, (-0.17, 0.17))
        self.max_rank, self.seed, self.unit = max_rank, job.seed, backend.summary.mean_weight
        left = 1.0 if beliefs else max(self.baseline[1], 1e-4)
        self.noise, self.warm_up, self.features = FIRST_NOISE * left * self.unit, WARM_UP, job.features
        if backend.summary.count > 2 * FIRST_RANK * max(backend.shape):
            self.noise *= 2  # Rows this long lose no dimension by it, and converge sooner.
        self.caution = caution
        # The rank last tried, with how many entries, and the epoch that ends its trial.
        self.tried, self.tried_entries, self.trial_end = rank, backend.summary.count, TRIAL
        self.probes, self.change = np.zeros(len(backend.typical_rows[USERS])), np.inf
        first = np.r_[
            FIRST_VARIANCE * left**0.5 * np.minimum(1, FIRST_RANK / np.arange(1, rank + 1)),
            FIRST_BIAS_VARIANCE,
        ]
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
            features, groups = features_of(sums[side], counts, typical_count(counts)), GROUPS
            if given := job.features[side]:
                features, groups = given.beside(features, side, backend), [*GROUPS, *given.groups(WIDTH)]
            self.regressions.append(FeatureRegression(features, blend, groups, rank + 1, self.n_threads))
        if init is None:
            self.sides[ITEMS].vectors[:] = 0
            self.sides[USERS].vectors *= left**0.25
            self.biases(USERS)[:] = self.baseline[0][USERS] / self.units.scale
            self.biases(ITEMS)[:] = self.baseline[0][ITEMS] / self.units.scale
        else:
            self.warm_start(init.factors)
            if beliefs:
                self.carry_beliefs(init)

    def biases(self, side: int) -> Floats:
        biases = self.sides[side].biases
        assert biases is not None
        return biases

    def carry_beliefs(self, init: Fitted) -> None:
        """Go on from where another Bayesian fit ended."""
        learned = init.learned
        self.noise, self.warm_up = learned["noise"] * self.unit / learned["unit"], 0
        self.tried, self.trial_end = int(learned["tried"]), 1
        centers = [learned[f"{role}.cold_slopes"][0] for role in ROLES]
        self.biases(USERS)[:] -= mean_of_centers(*centers)
        for side, role, own, posterior in zip(SIDES, ROLES, self.sides, self.posteriors, strict=True):
            recenter(own, centers[side], centers[1 - side], undo=True)
            old = Posterior(
                *(learned[f"{role}.{name}"] for name in ("levels", "prior_variances", "variances"))
            )
            posterior.prior_variances, posterior.variances = (
                old.prior_variances,
                old.blend(posterior.levels) @ old.variances,
            )
            regression, ridges = self.regressions[side], learned[f"{role}.ridges"]
            shared = len(ridges) if len(ridges) == len(regression.ridges) else len(GROUPS)
            regression.ridges[:shared] = ridges[:shared]
            regression.start_from(regression.products(own))
            own.vectors[self.backend.counts[side] == 0] = 0
            if "features" in init.factors.sides[side].extras:
                self.widen_prior(side)
        if self.tried_entries < 1.1 * learned["tried_entries"]:
            self.tried_entries = learned["tried_entries"]
        elif self.rank < self.max_rank:
            self.grow()

    def widen_prior(self, side: int) -> None:
        """What earlier features explained and these do not must fit in the prior, or it would be lost."""
        own, regression, posterior = self.sides[side], self.regressions[side], self.posteriors[side]
        solved = self.backend.counts[side] > 0
        gram = bordered(self.gram(side), np.square(self.biases(side)[solved]).sum(dtype=float))
        residuals = regression.residual_gram(gram, regression.products(own)).diagonal() / solved.sum()
        posterior.prior_variances = np.maximum(posterior.prior_variances, residuals)

    def grow(self) -> None:
        """Try more dimensions: faint ones, with the prior of the weakest."""
        rank, size = min(self.max_rank, padded_width(2 * self.rank)), (FAINT * self.noise / self.unit) ** 0.25
        places = [self.rank] * (rank - self.rank)
        for side, own, posterior in zip(SIDES, self.sides, self.posteriors, strict=True):
            vectors = random_vectors(
                len(own.vectors), rank, -size, size, self.seed + rank + side, self.n_threads
            )
            vectors[:, : self.rank] = own.vectors[:, : self.rank]
            vectors[self.backend.counts[side] == 0] = 0
            own.vectors = vectors
            posterior.prior_variances = np.insert(
                posterior.prior_variances, places, posterior.prior_variances[-2]
            )
            posterior.variances = np.insert(posterior.variances, places, posterior.variances[:, [-2]], axis=1)
            self.regressions[side].insert(places)
        self.rank, self.tried, self.trial_end = rank, rank, len(self.losses) + TRIAL

    def result(self, final: bool) -> Fitted:
        sides = self.sides if final else deepcopy(self.sides)
        learned = self.learned() | {"noise": self.noise, "unit": self.unit, "training_mean": self.units.mean}
        learned |= {"tried": self.tried, "tried_entries": self.tried_entries, "caution": self.caution}
        cold_slopes = [self.cold_slopes(side) for side in SIDES]
        for side, role in enumerate(ROLES):
            recenter(sides[side], cold_slopes[side][0], cold_slopes[1 - side][0])
            state: dict[str, Any] = vars(self.posteriors[side]) | {
                "slopes": self.regressions[side].slopes.copy(),
                "ridges": self.regressions[side].ridges.copy(),
                "cold_slopes": cold_slopes[side][:1],
                "basis_slopes": self.basis_slopes(side),
                "typical_count": typical_count(self.backend.counts[side]),
            }
            learned |= {f"{role}.{name}": value for name, value in state.items()}
            if given := self.features[side]:
                differences = np.r_[0 * cold_slopes[side][:1], cold_slopes[side][1:]]
                rows = self.in_data_units(differences, cold_slopes[1 - side][0])
                learned |= given.learned(side, rows=rows, basis=self.basis_slopes(side, CONSTANT))
        factors = self.factors(sides, self.units)
        for own, totals, basis in zip(factors.sides, self.backend.totals, self.bases, strict=True):
            own.extras.update(totals=totals.astype(np.float32)[:, None], basis=basis)
        mean = factors.mean + self.units.scale * mean_of_centers(cold_slopes[USERS][0], cold_slopes[ITEMS][0])
        fitted = Fitted(replace(factors, mean=mean), learned | {POOLING: 0.0})
        if self.features[ITEMS] and self.rank < self.rank_limit:
            return with_taste(fitted, self.backend, self.regressions[ITEMS].features[:, WIDTH:])
        return fitted

    def cold_slopes(self, side: int) -> Doubles:
        """A row without entries is (1, side features) @ this.

        A described item without entries may be obscure, like the average item, or just new, like the item of
        the average rating. Counting items by the root of their weight is never far from either.
        """
        weights = np.sqrt(self.posteriors[side].levels) if side == ITEMS and self.features[side] else None
        return self.regressions[side].cold_slopes(CONSTANT, weights)

    def basis_slopes(self, side: int, first: int = 0) -> Doubles:
        """Guesses a later row's place in who rated what from its features from `first` on."""
        some = slice(None, None, 1 + self.backend.shape[side] // 4096)
        features = self.regressions[side].features[some, first:]
        gram = (features.T @ features).astype(np.float64)
        return np.linalg.solve(gram + np.eye(len(gram)), features.T @ self.bases[side][some])

    def in_data_units(self, rows: Doubles, other_center: Doubles) -> Doubles:
        """Differences in (vector, bias) as the model holds them, after `recenter`."""
        vectors, scale = rows[:, :-1], self.units.scale
        return np.c_[vectors * scale**0.5, (rows[:, -1] + vectors @ other_center[:-1]) * scale]
