"""The model of biases only, which a rating model carries so that its error has something to stand beside."""

from dataclasses import replace

from fastmf.backends.base import ITEMS, USERS, Backend
from fastmf.backends.dense import Floats, zeros
from fastmf.backends.equations import CG, Embedding, Equations, with_bias
from fastmf.models.fitted.units import Units

BIAS_ENTRIES = 4  # By default a bias is shrunk as if it had this many more entries, all at the mean.


def fit_biases(backend: Backend) -> tuple[list[Floats], float]:
    """The users' and the items' biases, in the data's units, by two epochs of ALS with rank 0; and about
    the share of the variance that they leave."""
    units = Units.of(backend, biased=True)
    sides = [Embedding(zeros(n, 0), zeros(n)) for n in backend.shape]
    penalty = with_bias([], BIAS_ENTRIES * backend.summary.mean_weight)
    equations = Equations(penalty, solver=replace(CG, steps=1), **units.reading(backend.origin))
    for side in (USERS, ITEMS, USERS, ITEMS):
        objective = backend.solve(side, equations, sides[side], sides[1 - side])
    return [units.leaving(own, 0)[1] for own in sides], objective / backend.summary.weight
