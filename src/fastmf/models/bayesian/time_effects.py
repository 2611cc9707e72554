"""People rate in sittings and moods, and drift over the years.

Each user's residuals are a Gaussian process in time, plus noise. In units of the user's own noise its
covariance is the same for all users,

    k(t, t′) = Σₛ varianceₛ exp(−|t − t′| / scaleₛ)

and the effect at a time is the posterior mean Σⱼ k(t, tⱼ) αⱼ, with α = (K + noise)⁻¹ residuals. Far from a
user's events it is 0. It is fitted after the factors, which therefore predict as well without times as ever.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import drift
from fastmf.backends.dense import Codes, Doubles, Floats, Longs, Mask
from fastmf.data.matrix import Rows, offsets_of, row_numbers
from fastmf.data.splits import ticks_per_second
from fastmf.data.timeline import Timeline
from fastmf.fitted.growth import Growth
from fastmf.fitted.records import require_positive, require_rows, require_shape

MAX_KNOTS = 1 << 22  # With more entries, those that are close in time share a knot.
LAGS = (1, 3, 9, 27, 81)  # in a user's events, between the pairs that show the covariance
MAX_PAIRS = 1 << 15  # for each lag
SIGNIFICANT = 25  # χ², below which the times are taken for noise


def in_seconds(times: NDArray[np.number]) -> Doubles:
    """If they count from 1970, so that a fit in milliseconds understands dates."""
    return times.astype(np.float64) / ticks_per_second(times)


def nonnegative_fit(gram: Doubles, products: Doubles) -> Doubles:
    """Least squares by its normal equations. The columns are so few that every subset is tried."""
    best = np.zeros(len(products))
    for size in range(len(products)):
        for columns in map(list, combinations(range(len(products)), size + 1)):
            fit = np.zeros(len(products))
            fit[columns] = np.linalg.lstsq(gram[np.ix_(columns, columns)], products[columns], rcond=1e-10)[0]
            if fit.min() >= 0 and fit @ products > best @ products:
                best = fit
    return best


@dataclass(frozen=True, eq=False)
class Residuals:
    """Of some users' entries, by user and time."""

    users: Codes
    times: Doubles
    values: Doubles
    weights: Doubles  # 1 for an entry of average weight

    @classmethod
    def of(cls, users: Codes, rows: Rows, events: Timeline, errors: Doubles, weights: Doubles) -> "Residuals":
        """`errors` and `weights` go with the entries of `rows`. A pair has the time of its last event.

        Like every timeline of a model, `events` is in seconds.
        """
        assert events.times is not None
        owners = row_numbers(rows.offsets)
        keys = np.append(owners.astype(np.int64) * rows.n_columns + rows.indices, np.iinfo(np.int64).max)
        event_keys = events.users.astype(np.int64) * rows.n_columns + events.items
        entries = np.searchsorted(keys, event_keys)
        found = np.flatnonzero(keys[entries] == event_keys)
        last_events = np.full(len(owners), -1)
        np.maximum.at(last_events, entries[found], found)
        last_events = np.sort(last_events[(last_events >= 0) & (weights > 0)])
        entries = entries[last_events]
        return cls(users[owners[entries]], events.times[last_events], errors[entries], weights[entries])

    def take(self, kept: Mask) -> "Residuals":
        return Residuals(self.users[kept], self.times[kept], self.values[kept], self.weights[kept])

    def knots(self, resolution: float) -> "Residuals":
        """The mean of each user's residuals in each period of this length, or at each time for 0."""
        periods = self.times // resolution if resolution else self.times
        is_first = (np.diff(self.users, prepend=-1) != 0) | (np.diff(periods, prepend=np.nan) != 0)
        knots = np.cumsum(is_first) - 1
        weights = np.bincount(knots, self.weights).astype(np.float64)
        means = np.bincount(knots, self.weights * self.values) / weights
        return Residuals(self.users[is_first], self.times[is_first], means, weights)


@dataclass(frozen=True, eq=False)
class Covariance:
    scales: Doubles
    variances: Doubles  # as shares of the noise
    resolution: float

    @classmethod
    def learned(cls, sample: Residuals, noise_levels: Floats, n_entries: int) -> "Covariance | None":
        """By regressing the products of a user's residuals on their distance in time."""
        users, times = sample.users, sample.times
        standard = sample.values * np.sqrt(sample.weights.clip(max=1) / noise_levels)
        if not standard.any():
            return None
        standard /= np.sqrt(np.mean(standard**2))
        pairs = []
        for lag in LAGS:
            starts = np.flatnonzero(users[lag:] == users[:-lag])
            starts = starts[:: 1 + len(starts) // MAX_PAIRS]
            pairs.append([starts, starts + lag])
        earlier, later = np.concatenate(pairs, axis=1)
        gaps = times[later] - times[earlier]
        if not gaps.any():
            return None
        shortest, longest = np.quantile(gaps[gaps > 0], [0.05, 0.95])
        scales = np.geomspace(shortest, longest, drift.N_TERMS)
        products = (standard[earlier] * standard[later]).clip(-9, 9)

        # The user's bias has taken about the mean of their n residuals, which lowers each product by 1 / n.
        centering = -1 / np.bincount(users)[users[earlier]]
        design = np.column_stack([np.exp(-gaps[:, None] / scales), centering])
        gram, moments = design.T @ design, products @ design
        coefficients = nonnegative_fit(gram, moments)
        explained_by_times = coefficients @ moments - moments[-1] ** 2 / gram[-1, -1]
        if explained_by_times <= SIGNIFICANT * products.var():
            return None
        shares = coefficients[:-1]

        resolution, wanted = 0.0, max(len(users) * MAX_KNOTS / n_entries, 2 * len(np.unique(users)))
        while len(users) > wanted and len(sample.knots(resolution).users) > wanted:
            resolution = max(2 * resolution, scales[0] / 8)
        return cls(scales, shares / max(1 - shares.sum(), 0.05), resolution)

    def solved(self, residuals: Residuals) -> tuple[Codes, Doubles, Floats]:
        """The user, the time and the α of each knot."""
        knots = residuals.knots(self.resolution)
        counts = np.unique(knots.users, return_counts=True)[1]
        scratch = np.empty((counts.max(initial=0), 2, drift.N_TERMS))
        coefficients = np.empty(len(knots.users), np.float32)
        drift.solve(
            offsets_of(counts), knots.times, knots.values, 1 / knots.weights,
            self.scales, self.variances, scratch, coefficients,
        )  # fmt: skip
        return knots.users, knots.times, coefficients


@dataclass(frozen=True, eq=False)
class TimeEffects:
    """User u has the knots offsets[u]:offsets[u + 1], oldest first."""

    covariance: Covariance
    offsets: Longs
    times: Doubles
    coefficients: Floats

    @classmethod
    def of(cls, covariance: Covariance, parts: Iterable[Residuals], n_users: int) -> "TimeEffects":
        """The users ascend from part to part."""
        users, times, coefficients = map(np.concatenate, zip(*map(covariance.solved, parts), strict=True))
        return cls(covariance, offsets_of(np.bincount(users, minlength=n_users)), times, coefficients)

    def at(self, users: Codes, times: NDArray[np.number]) -> Doubles:
        """0 for an unknown user, and for a time that is NaN."""
        seconds, covariance = in_seconds(times), self.covariance
        asked = np.flatnonzero((users >= 0) & np.isfinite(seconds))
        asked = asked[np.lexsort((seconds[asked], users[asked]))]
        means = np.zeros(len(asked))
        for backward in (False, True):
            drift.add_means(
                self.offsets, self.times, self.coefficients, covariance.scales, covariance.variances,
                users[asked], seconds[asked], backward, means,
            )  # fmt: skip
        effects = np.zeros(len(users))
        effects[asked] = means
        return effects

    def grown(self, growth: Growth) -> "TimeEffects":
        return replace(self, offsets=growth.offsets(self.offsets))

    def with_users(self, residuals: Residuals, replaced: Codes) -> "TimeEffects":
        """The `replaced` users start afresh. The others get knots only after their last one.

        Those fit what the old knots leave. Among the old ones, a few new residuals would only add noise.
        """
        n_users, owners = len(self.offsets) - 1, row_numbers(self.offsets)
        stays = ~np.isin(owners, replaced)
        last_times = np.full(n_users, -np.inf)
        np.maximum.at(last_times, owners[stays], self.times[stays])
        later = residuals.take(residuals.times > last_times[residuals.users])
        explained = self.at(later.users, later.times) * np.isfinite(last_times[later.users])
        users, times, coefficients = self.covariance.solved(replace(later, values=later.values - explained))

        places = np.searchsorted(owners[stays], users, "right")
        counts = np.bincount(np.append(owners[stays], users), minlength=n_users)
        times = np.insert(self.times[stays], places, times)
        coefficients = np.insert(self.coefficients[stays], places, coefficients)
        return TimeEffects(self.covariance, offsets_of(counts), times, coefficients)

    def check(self, n_users: int) -> None:
        covariance = self.covariance
        require_shape(covariance.scales, drift.N_TERMS)
        require_shape(covariance.variances, drift.N_TERMS)
        require_positive(*covariance.scales)
        require_positive(*covariance.variances, covariance.resolution, or_zero=True)
        require_shape(self.coefficients, len(self.times))
        require_rows(self.offsets, np.zeros(self.times.shape, np.int32), (n_users, 1))
