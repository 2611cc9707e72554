"""The parameters and checks of the methods that minimize a penalized squared error."""

from dataclasses import dataclass
from typing import Any

from fastmf._system.checks import check_choice, check_number
from fastmf.backends.equations import CG, CHOLESKY, NONNEGATIVE, NONNEGATIVE_EXACT, RELAXED_CG, Solver
from fastmf.models.model import Model

SOLVERS = ("cg", "cholesky")


def given(name: str, value: Any) -> float | None:
    """A parameter that is a number or "auto", with None for "auto"."""
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f'{name} must be a number or "auto", not {value!r}')
        return None
    return check_number(name, value)


def row_solver(exact: bool, nonnegative: bool, first_epoch: bool = False) -> Solver:
    if nonnegative:
        return NONNEGATIVE_EXACT if exact else NONNEGATIVE
    return CHOLESKY if exact else CG if first_epoch else RELAXED_CG


def starting_spread(rank: int, nonnegative: bool) -> tuple[float, float]:
    """The range of the random start, for vectors of about length 1/2."""
    return (0 if nonnegative else -(rank**-0.5), rank**-0.5)


@dataclass(eq=False, repr=False, kw_only=True)
class Penalized(Model):
    regularization: float | str = "auto"
    nonnegative: bool = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        given("regularization", self.regularization)
        check_choice("nonnegative", self.nonnegative, (False, True))

    @property
    def regularization_(self) -> float:
        """The λ that was given or chosen."""
        return float(self._fitted.learned["regularization"])


@dataclass(eq=False, repr=False, kw_only=True)
class PenalizedRatings(Penalized):
    biases: bool = True
    bias_regularization: float | str = "auto"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        given("bias_regularization", self.bias_regularization)
        check_choice("biases", self.biases, (False, True))

    @property
    def bias_regularization_(self) -> float:
        """The λ_b that was given or chosen."""
        return float(self._fitted.learned["bias_regularization"])
