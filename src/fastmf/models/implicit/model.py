"""Alternating least squares for clicks, plays and purchases."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from fastmf._system.checks import check_choice
from fastmf.models.fitted.row_system import NewRows, RowSystem
from fastmf.models.fitted.side_features import cold_slopes
from fastmf.models.fitted.units import Units
from fastmf.models.implicit.search import search_objective
from fastmf.models.implicit.training import CONFIDENCES, ImplicitAlternation, Objective
from fastmf.models.penalized import SOLVERS, Penalized, given, row_solver
from fastmf.models.training.base import Job, Training, require_room


@dataclass(eq=False, repr=False, kw_only=True)
class ImplicitALS(Penalized):
    """Hu, Koren and Volinsky's model for implicit feedback. It minimizes, over all pairs,

        Σ cᵢⱼ (pᵢⱼ − uᵢ·vⱼ)² + λ(‖U‖² + ‖V‖²)

    where p = 1 and c = 1 + alpha × weight × f(value) for an interaction, and p = 0 and c = 1 otherwise.
    `confidence` names f: "linear" is the value, "log" is log(1 + value), "binary" is 1.
    Whichever of `regularization` (λ), `alpha` and `confidence` are "auto" are chosen on an inner holdout,
    and reported as `regularization_`, `alpha_` and `confidence_`. The other parameters are `ALS`'s.

    >>> import fastmf
    >>> clicks = {"user": ["ann", "ann", "bo"], "item": [17, 42, 17]}
    >>> fastmf.ImplicitALS(rank=2).fit(clicks).recommend(["bo"])["item"].to_pylist()
    [42]
    """

    IMPLICIT: ClassVar[bool] = True

    rank: int = field(default=128, kw_only=False)
    alpha: float | str = "auto"
    confidence: str = "auto"
    solver: str = "cg"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        given("alpha", self.alpha)
        check_choice("confidence", self.confidence, ("auto", *CONFIDENCES))
        check_choice("solver", self.solver, SOLVERS)

    def _check_takes_features(self) -> None:
        if self.nonnegative:
            raise ValueError("features cannot go with nonnegative=True: what they predict may be negative")

    def _check_learned(self) -> None:
        super()._check_learned()
        self._check_numbers("alpha")
        check_choice("confidence", self.confidence_, CONFIDENCES)

    @property
    def alpha_(self) -> float:
        return float(self._fitted.learned["alpha"])

    @property
    def confidence_(self) -> str:
        return str(self._fitted.learned["confidence"])

    def _begin(self, job: Job) -> Training:
        require_room(job.backend, self.rank)
        numbers = {name: given(name, getattr(self, name)) for name in ("alpha", "regularization")}
        chosen: dict[str, Any] = {name: value for name, value in numbers.items() if value is not None}
        chosen["nonnegative"] = bool(self.nonnegative)
        if self.confidence != "auto":
            chosen["confidence"] = self.confidence
        elif job.backend.summary.low == job.backend.summary.high:
            chosen["confidence"] = "binary"
        objective = (
            Objective(**chosen)
            if len(chosen) == 4
            else search_objective(job, self.rank, chosen, self.verbose)
        )
        return ImplicitAlternation(job, self.rank, objective, self.solver == "cholesky")

    def _row_system(self, new: NewRows) -> RowSystem:
        objective = self._learned_as(Objective)
        equations = objective.against(new.other)
        if "features" in new.own.extras:
            slopes = cold_slopes(self._fitted, new.side)["rows"][1:, :-1]
            equations = replace(equations, pull=objective.pull(new.features, slopes) if len(slopes) else None)
        fixed = Units().entering(new.other, new.neighbors, biased=False)
        return RowSystem(replace(equations, solver=row_solver(True, objective.nonnegative)), fixed, Units())
