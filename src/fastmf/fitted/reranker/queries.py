"""Some users as the signals see them: their items, and the weight of each under several memories."""

from dataclasses import dataclass

import numpy as np

from fastmf._kernels.float32 import simd
from fastmf.backends.dense import Doubles, Floats
from fastmf.data.timeline import Timeline
from fastmf.fitted.profiles import Profiles
from fastmf.fitted.reranker.item_statistics import ItemStatistics

# An event that n others have followed weighs exp(−n / memory), until that is under 1/400.
MEMORIES = np.array([0.1, 1, 4, 8])
DECAYS = np.exp(-np.arange(50) / MEMORIES[:, None]) * (np.arange(50) < 6 * MEMORIES[:, None])

# The rows of `Queries.weights`. Without times there are only the first two.
ALL, RARE, LAST, LAST_1, LAST_4, LAST_8 = range(6)


def lengths_of(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("...k,...k->...", vectors, vectors))


@dataclass(frozen=True, eq=False)
class Queries:
    profiles: Profiles
    weights: Floats  # (memory, pair)
    ages: Doubles | None  # of the events
    directions: Floats  # (kind, user, dimension): the user's own vector, then sums of their items' directions
    lengths: Floats  # (kind, user), before those became directions

    @classmethod
    def of(cls, events: Timeline, vectors: Floats, statistics: ItemStatistics, items: Floats) -> "Queries":
        """`vectors` are the users' factors, and `items` the directions of the items', padded."""
        profiles = Profiles.of(events, len(statistics.users))
        weights = [np.ones(len(profiles.items)), (1 + statistics.users[profiles.items]) ** -0.5]
        ages, summed = None, [ALL]
        if statistics.trends is not None:
            steps = np.minimum(profiles.steps_back, DECAYS.shape[1] - 1)
            weights += [profiles.per_pair(decays[steps]) for decays in DECAYS]
            summed += [LAST_1, LAST_8]
            # Events without times are happening now.
            ages = np.zeros(len(steps)) if events.times is None else statistics.trends.clock.age(events.times)
        by_memory = np.array(weights, np.float32)

        directions = np.zeros((1 + len(summed), len(events), items.shape[1]), np.float32)
        directions[0, :, : vectors.shape[1]] = vectors
        for memory, out in zip(summed, directions[1:], strict=True):
            simd.add_neighbors(profiles.offsets, profiles.items, by_memory[memory], items, out, 1)
        lengths = lengths_of(directions)
        directions /= np.maximum(lengths, 1e-12)[:, :, None]
        return cls(profiles, by_memory, ages, directions, lengths)

    def __len__(self) -> int:
        return len(self.profiles)

    @property
    def idle(self) -> Doubles:
        """The age of each user's last event."""
        assert self.ages is not None
        return np.append(self.ages, 0.0)[self.profiles.events.offsets[1:] - 1]
