"""Random numbers for users and items that are the same for copies.

A holdout that is drawn from them takes the same entries from each copy. Otherwise one copy would give away
the other's, and learning by heart would look best.

An item's signature is a hash of its users. A user's is made of a few weighted MinHashes, so that most near
copies share it too, while users who are merely alike do not: those must be free to predict each other.
"""

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Codes
from fastmf.data.matrix import offsets_of

Keys = NDArray[np.uint32]

SHORTEST_COPY = 4  # Rows with fewer entries are alike by chance.


def scrambled(keys: Keys) -> Keys:
    """In place, by multiplying and folding the high bits down."""
    for factor in (0x85EBCA6B, 0xC2B2AE35):
        keys *= np.uint32(factor)
        keys ^= keys >> np.uint32(15)
    return keys


def uniform(keys: Keys, purpose: int) -> NDArray[np.float64]:
    """A number from 0 to 1 for each key. Each `purpose` gives others."""
    return scrambled(keys + np.uint32(purpose)) / 2.0**32


def signatures(
    users: Codes, items: Codes, shape: tuple[int, int], n_hashes: int, seed: int
) -> tuple[Keys, Keys]:
    """Of the users and of the items, from these pairs in the order of the users.

    Two users with the share J of their items in common have one signature with a chance of J^`n_hashes`.
    """
    rng = np.random.default_rng(seed)
    user_keys, item_keys = (rng.integers(2**32, size=n_rows, dtype=np.uint32) for n_rows in shape)
    user_counts, item_counts = np.bincount(users, minlength=shape[0]), np.bincount(items, minlength=shape[1])

    sums = np.zeros_like(item_keys)
    np.add.at(sums, items, user_keys[users])
    item_keys = np.where(item_counts < SHORTEST_COPY, item_keys, sums)

    present = np.flatnonzero(user_counts)
    starts = offsets_of(user_counts)[present]
    hashes = np.zeros_like(user_keys)
    for _ in range(n_hashes):  # Each is the user's item with the least draw, which favours rare items.
        draws = (item_counts * rng.exponential(size=shape[1])).astype(np.float32)
        least = np.minimum.reduceat(draws[items], starts)
        hashes[present] = scrambled(hashes[present] + least.view(np.uint32))
    return np.where(user_counts < SHORTEST_COPY, user_keys, hashes), item_keys
