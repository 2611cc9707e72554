"""Features of a row that come from where its entries are, whatever their values.

They are its coordinates in a rough truncated SVD of the 0/1 matrix, scaled to a fixed length.
"""

import numpy as np

from fastmf.backends.base import ITEMS, USERS, Backend
from fastmf.backends.dense import Floats, cross, multiply, random_vectors

WIDTH = 32
N_FEATURES = 30  # The last directions of a subspace iteration are its worst.
PASSES = 6


def normalized(sums: Floats) -> Floats:
    """A row's features from the sum of its neighbours' bases, in place."""
    sums[:, N_FEATURES:] = 0
    lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums) / N_FEATURES)
    sums /= np.where(lengths > 0, lengths, 1)[:, None]
    return sums


def singular_features(backend: Backend, seed: int) -> tuple[list[Floats], list[Floats]]:
    """Each side's features, and each side's basis, from which the other's features are summed."""
    # Adding the mean count keeps small, isolated groups from taking all the directions.
    scales = [((counts + backend.summary.count / np.count_nonzero(counts)) ** -0.5).astype(np.float32)[:, None]
              for counts in backend.counts]  # fmt: skip
    start = random_vectors(backend.shape[ITEMS], WIDTH, -1, 1, seed, backend.n_threads)
    start[:, 0] = np.sqrt(backend.counts[ITEMS] / backend.counts[ITEMS].mean())
    start *= scales[ITEMS]
    features, bases = [start, start], [start, start]
    for step in range(PASSES):
        side = (USERS, ITEMS)[step % 2]
        sums = backend.add_neighbors(side, bases[1 - side])
        sums *= scales[side]
        strengths, directions = np.linalg.eigh(cross(sums, sums, backend.n_threads))
        real = strengths > 1e-6 * strengths[-1]
        whitening = (directions * real / np.sqrt(np.where(real, strengths, 1)))[:, ::-1]
        multiply(sums, whitening, backend.n_threads, sums)
        if step >= PASSES - 2:
            features[side] = (sums.copy(), multiply(bases[1 - side], whitening, backend.n_threads))
        sums *= scales[side]
        bases[side] = sums
    return [normalized(f[0]) for f in features], [features[1][1], features[0][1]]
