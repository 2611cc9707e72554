"""The model of biases only, which a rating model carries so that its error has something to stand beside."""

from dataclasses import dataclass, replace

from fastmf.backends.base import ITEMS, SIDES, USERS, Backend
from fastmf.backends.dense import Floats
from fastmf.backends.equations import CG, Equations, with_bias
from fastmf.fitted.units import Units

BIAS_ENTRIES = 4  # By default a bias is shrunk as if it had this many more entries, all at the mean.


@dataclass(frozen=True, eq=False)
class Baseline:
    biases: list[Floats]  # the users' and the items', in the data's units
    unexplained: float  # about the share of the variance that they leave

    @classmethod
    def of(cls, backend: Backend) -> "Baseline":
        """By two epochs of ALS with rank 0."""
        units = Units.of(backend, biased=True)
        sides = [backend.allocate(side, rank=0, biased=True, spread=(0, 0), seed=0) for side in SIDES]
        penalty = with_bias([], BIAS_ENTRIES * backend.summary.mean_weight)
        equations = units.reading(Equations(penalty, solver=replace(CG, steps=1)), backend.origin)
        for side in (USERS, ITEMS, USERS, ITEMS):
            objective = backend.solve(side, equations, sides[side], sides[1 - side])
        biases = [units.leaving(backend.fetch(own), 0)[1] for own in sides]
        return cls(biases, objective / backend.summary.weight)
