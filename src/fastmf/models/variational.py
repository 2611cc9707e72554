"""Variational Bayes for the rating model: ALS whose penalties are learned along with the factors."""

from dataclasses import replace

import numpy as np

from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Doubles, slices
from fastmf.backends.equations import CG
from fastmf.models.beliefs import FAINT, Beliefs
from fastmf.models.posterior import bordered, noise_per_coordinate
from fastmf.models.rotation import balancing

# Converged when an epoch moves typical predictions by less than this share of the noise variance.
STILL = 5e-5


class Variational(Beliefs):
    @property
    def noises(self) -> Doubles:
        return noise_per_coordinate(self.noise, self.caution, self.rank)

    def expected_squares(self, side: int) -> Doubles:
        """E[(vector, 1)²], averaged over the entries."""
        vectors, totals = self.sides[side].vectors, self.backend.totals[side].astype(np.float32)
        parts = [totals[rows] @ np.square(vectors[rows]) for rows in slices(len(totals), 4096)]
        means = np.array(parts).sum(axis=0, dtype=np.float64)[: self.rank]
        spread = self.weight_levels[side] @ self.posteriors[side].variances[:, :-1]
        return np.r_[(means + spread) / self.backend.summary.weight, 1]

    def solve(self, side: int) -> tuple[float, Doubles]:
        """Update one side's means and variances. Returns the rows' objective and the neighbours' squares."""
        own, other, regression = self.posteriors[side], self.posteriors[1 - side], self.regressions[side]
        equations = replace(
            own.equations(
                other, self.noises, self.neighbor_levels[side], regression.features, regression.slopes
            ),
            solver=replace(CG, overshoot=0.5 * bool(self.losses)),
            **self.units.reading(self.backend.origin),
        )
        objective = self.backend.solve(side, equations, self.sides[side], self.sides[1 - side])
        squares = self.expected_squares(1 - side)
        own.variances = 1 / (1 / own.prior_variances + own.levels[:, None] * squares / self.noises)
        return objective, squares

    def epoch(self) -> float:
        """The loss is the variational free energy."""
        if self.warm and self.warm_up and not self.losses:
            self.solve(USERS)  # New users first learn from the items carried over.
        self.solve(ITEMS)
        objective, squares = self.solve(USERS)
        grams = [bordered(self.gram(side), np.square(self.biases(side)).sum(dtype=float)) for side in SIDES]
        products = [self.regressions[side].products(self.sides[side]) for side in SIDES]

        # The expected squared error: the users' objective less its prior terms, plus the variances' share.
        users, items = self.posteriors
        prior_terms = grams[USERS].diagonal() - 2 * (self.regressions[USERS].slopes * products[USERS]).sum(
            axis=0
        )
        error = objective - prior_terms @ (self.noises / users.prior_variances)
        error += self.weight_levels[USERS] @ users.variances @ squares
        error += self.weight_levels[ITEMS] @ items.variances[:, -1]
        count, learning = self.backend.summary.weighed, len(self.losses) >= self.warm_up
        noise = max(error / count, 1e-6 * self.unit)
        settled = len(self.losses) >= self.trial_end and noise > 0.98 * self.noise
        energy = count * (np.log(2 * np.pi * noise * self.units.scale**2) + 1) / 2

        prior_covariances = []
        for side, posterior, regression in zip(SIDES, self.posteriors, self.regressions, strict=True):
            levels, shares = self.row_levels[side], posterior.variances / posterior.prior_variances
            residual = regression.residual_gram(grams[side], products[side]) + np.diag(
                levels @ posterior.variances
            )
            energy += (
                residual.diagonal() / posterior.prior_variances - levels @ (1 + np.log(shares))
            ).sum() / 2
            prior_covariances.append(
                residual / levels.sum() if learning else np.diag(posterior.prior_variances)
            )
            if learning:
                regression.update(products[side], posterior.prior_variances, 1 - shares)
        self.noise = noise if learning else self.noise
        self.change_basis([gram[:-1, :-1] for gram in grams], prior_covariances, settled)
        self.measure_change()
        return float(energy)

    def change_basis(self, grams: list[Doubles], prior_covariances: list[Doubles], settled: bool) -> None:
        """Rotate until both sides' second moments are diagonal, as the variances assume; adjust the rank."""
        spreads = [
            levels @ p.variances[:, :-1] for levels, p in zip(self.row_levels, self.posteriors, strict=True)
        ]
        sizes = [levels.sum() for levels in self.row_levels]
        bases = balancing(*((grams[side] + np.diag(spreads[side])) / sizes[side] for side in SIDES))[:2]
        strengths = np.prod(
            [(grams[side] @ bases[side] * bases[side]).sum(axis=0) / sizes[side] for side in SIDES], 0
        )
        # While the noise still falls, faint dimensions are kept from dying out: they may yet be seen.
        faint = FAINT * self.noise / self.unit
        keep = (strengths >= min(faint, strengths.max())) | (not settled)
        revival = (faint / strengths.clip(1e-6 * faint, faint))[keep] ** 0.25
        for side, posterior in enumerate(self.posteriors):
            self.transform(side, bases[side][:, keep] * revival)
            matrix = bordered(bases[side][:, keep], 1)
            self.regressions[side].transform(matrix, posterior.prior_variances)
            posterior.variances = posterior.variances @ matrix**2
            posterior.prior_variances = (prior_covariances[side] @ matrix * matrix).sum(axis=0).clip(1e-8)
        self.rank = int(keep.sum())
        if settled and self.tried == self.rank < self.max_rank:
            self.grow()

    def measure_change(self) -> None:
        """How far this epoch has moved some typical predictions, as a share of the noise."""
        users, items = self.backend.typical_rows[USERS], self.backend.typical_rows[ITEMS][::-1]
        products = np.einsum("ij,ij->i", self.sides[USERS].vectors[users], self.sides[ITEMS].vectors[items])
        probes = products + self.biases(USERS)[users] + self.biases(ITEMS)[items]
        self.change = float(np.mean((probes - self.probes) ** 2) * self.unit / self.noise)
        self.probes = probes

    @property
    def converged(self) -> bool:
        # The ridges of side features creep on long after the predictions have stopped improving.
        return len(self.losses) > self.trial_end and self.change < STILL * (2 if any(self.features) else 1)
