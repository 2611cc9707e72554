"""The columns that a model was trained on, by which the files given beside it later are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastmf.data.interactions import Described
from fastmf.data.read.layout import ColumnLayout, ReadOptions
from fastmf.data.read.opening import open_entries
from fastmf.data.store.store import is_store
from fastmf.models.fitted.model import FittedModel


@dataclass(frozen=True)
class TrainedColumns:
    layout: ColumnLayout

    @property
    def options(self) -> dict[str, Any]:
        return self.layout.options.given()

    @classmethod
    def of_data(cls, data: Described, files: Sequence[str], typed: dict[str, Any]) -> "TrainedColumns":
        return cls(data.layout or ColumnLayout())

    @classmethod
    def of_model(cls, model: FittedModel) -> "TrainedColumns":
        try:
            return cls(ColumnLayout.from_json(model._fitted.learned.get("columns", {})))
        except ValueError as error:
            raise ValueError(f"the model file is damaged: {error}") from None

    def keep_in(self, model: FittedModel) -> None:
        model._fitted.learned["columns"] = self.layout.to_json()

    def for_files(self, files: Sequence[str], typed: dict[str, Any]) -> dict[str, Any]:
        """`typed`, with its Nones filled in from the training wherever `files` have such a column."""
        parts = None if is_store(files) else open_entries(files, ReadOptions(**typed), self.layout, {})
        if not isinstance(parts, list):
            return typed
        return {name: getattr(parts[0].layout.options, name) for name in typed}
