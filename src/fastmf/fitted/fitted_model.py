"""What a fit leaves behind, and its file."""

from dataclasses import dataclass, replace

from fastmf.backends.base import ROLES
from fastmf.fitted.arguments import FilePath
from fastmf.fitted.catalog import Catalog
from fastmf.fitted.factors import factors_of
from fastmf.fitted.records import encoded, require_shape
from fastmf.fitted.scorer import Context, Scorer
from fastmf.fitted.tensor_file import Tensors, write_tensors

KIND = "fastmf model"

Record = dict[str, float]  # of an epoch
Value = bool | int | float | str | None
Parameters = dict[str, Value]


@dataclass(frozen=True, eq=False)
class FittedModel:
    catalog: Catalog
    scorer: Scorer
    history: list[Record]

    def context(self, n_threads: int) -> Context:
        return self.catalog.context(n_threads)

    def without_histories(self) -> "FittedModel":
        catalog = replace(self.catalog, seen=None, timeline=None)
        return FittedModel(catalog, self.scorer.without_histories(), self.history)

    def check(self) -> None:
        self.catalog.check()
        self.scorer.check(self.catalog.shape)
        factors = factors_of(self.scorer)
        for roster, side in zip(self.catalog.sides, factors.sides if factors else (), strict=False):
            if (roster.encoder is None) != (side.features is None):
                raise ValueError("the features do not go with their encoding")
            if roster.encoder is not None:
                require_shape(side.features, len(side), roster.encoder.width)

    def save(self, path: FilePath, method: str, parameters: Parameters) -> None:
        tensors = self._named_tensors()
        description = {"method": method, "parameters": parameters, "model": encoded(self, "", tensors)}
        write_tensors(path, KIND, description, tensors)

    def _named_tensors(self) -> Tensors:
        """Those that the manual names, for programs that read the file by themselves."""
        tensors: Tensors = {}
        factors = factors_of(self.scorer)
        for side, role in enumerate(ROLES):
            roster = self.catalog.sides[side]
            tensors |= {f"{role}.ids.{name}": array for name, array in roster.ids.to_tensors().items()}
            tensors |= {f"{role}.counts": roster.counts, f"{role}.known": roster.known}
            if factors is not None:
                own = factors.sides[side]
                tensors |= {f"{role}.factors": own.vectors, f"{role}.biases": own.biases}
        if self.catalog.seen is not None:
            tensors |= {"seen.offsets": self.catalog.seen.offsets, "seen.items": self.catalog.seen.items}
        return tensors
