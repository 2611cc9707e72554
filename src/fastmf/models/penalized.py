"""The parameters and checks of the methods that minimize a penalized squared error."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from fastmf._system.checks import check_choice, check_number
from fastmf.backends.equations import CG, CHOLESKY, NONNEGATIVE, NONNEGATIVE_EXACT, Solver
from fastmf.models.model import Model

Kind = TypeVar("Kind")

SOLVERS = ("cg", "cholesky")
OVERSHOOT = 0.9  # for the items only, so that an epoch ends with the users at their optimum


def given(name: str, value: Any) -> float | None:
    """A parameter that is a number or "auto", with None for "auto"."""
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f'{name} must be a number or "auto", not {value!r}')
        return None
    return check_number(name, value)


def row_solver(exact: bool, nonnegative: bool, overshoot: bool = False) -> Solver:
    if nonnegative:
        return NONNEGATIVE_EXACT if exact else NONNEGATIVE
    return CHOLESKY if exact else replace(CG, overshoot=OVERSHOOT * overshoot)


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

    def _check_learned(self) -> None:
        super()._check_learned()
        self._check_numbers("regularization")
        check_choice("nonnegative", self._fitted.learned["nonnegative"], (False, True))

    def _learned_as(self, kind: type[Kind]) -> Kind:
        """The objective that was fitted, whatever the parameters have been set to since."""
        return kind(**{name: self._fitted.learned[name] for name in kind.__annotations__})

    @property
    def regularization_(self) -> float:
        """The λ that was given or chosen."""
        return float(self._fitted.learned["regularization"])
