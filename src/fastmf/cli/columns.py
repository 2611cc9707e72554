"""The columns that a model was trained on, by which the files given beside it later are read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from fastmf.data.interactions import Described
from fastmf.data.read.columns import ROLES, choose_columns, position_of
from fastmf.data.read.reading import open_sources
from fastmf.data.read.sources import Source
from fastmf.data.store.store import is_store
from fastmf.models.fitted.model import FittedModel

Options = dict[str, Any]  # arguments of `fastmf.read`, None where nothing was typed


def _tables(files: Sequence[str], options: Options) -> list[Source]:
    """Opened, but not read. A store or a sparse matrix has no columns to choose from, and gives none."""
    if is_store(files) or files[0].endswith((".npz", ".mtx", ".mtx.gz")):  # To open those is to read them.
        return []
    return [table for table in open_sources(files, options) if isinstance(table, Source)]


@dataclass(frozen=True)
class TrainedColumns:
    options: dict[str, str] = field(default_factory=dict)  # Columns are given by name, or "" for none.
    positions: dict[str, int] = field(default_factory=dict)
    width: int = 0  # the file's number of columns, if that is known

    @classmethod
    def of_data(cls, data: Described, files: Sequence[str], typed: Options) -> "TrainedColumns":
        """`data` is what `fastmf.read` made of `files` with the options `typed`."""
        if not (tables := _tables(files, typed)):
            return cls(dict(data.columns) if is_store(files) else {})
        first = tables[0]
        named = {role: name for role, name in data.columns.items() if first.has_header or typed[role]}
        positions = choose_columns(first.names, typed, first.has_header)[0]
        return cls(
            {name: one for name, one in typed.items() if one is not None} | named, positions, len(first.names)
        )

    @classmethod
    def of_model(cls, model: FittedModel) -> "TrainedColumns":
        """Empty for a model that the library fitted."""
        kept = cls(**model._fitted.learned.get("columns", {}))
        if not (isinstance(kept.options, dict) and isinstance(kept.positions, dict)):
            raise ValueError("the model file is damaged: its columns are not named")
        return kept

    def keep_in(self, model: FittedModel) -> None:
        model._fitted.learned["columns"] = asdict(self)

    def for_files(self, files: Sequence[str], typed: Options) -> Options:
        """`typed`, with its Nones filled in from the training wherever `files` have such a column."""
        recalled = {name: self.options[name] for name in typed.keys() & self.options if typed[name] is None}
        tables = _tables(files, typed | recalled) if self.options or self.positions else []
        for table in tables:
            recalled = {name: one for name, one in recalled.items() if self._offers(table, name, one, typed)}
        for table in tables:
            self._refuse_doubtful_guess(table, dict.fromkeys(ROLES, "") | typed | recalled)
        return typed | recalled if tables else typed

    def _offers(self, table: Source, role: str, name: str, typed: Options) -> bool:
        if role not in ROLES or not name:
            return True
        taken = [position_of(typed[other], table.names, other) for other in ROLES if typed.get(other)]
        free = [other.lower() for at, other in enumerate(table.names) if at not in taken]
        return str(name).lower() in free and (table.has_header or self.width in (0, len(table.names)))

    def _refuse_doubtful_guess(self, table: Source, options: Options) -> None:
        """Going by the order of the columns is no good where the training file had another order."""
        try:
            positions, guessed = choose_columns(table.names, options, table.has_header)
        except ValueError:
            return  # The reader says so, and names the file.
        trained = {role: at for role, at in self.positions.items() if role in guessed - {"time"}}
        if len(table.names) == self.width:
            doubtful = [role for role, at in trained.items() if positions[role] != at]
        else:
            doubtful = ["user", "item"] * (trained.get("item", self.width) < trained.get("user", 0))
        if doubtful:
            before = ", ".join(f"the {role} in column {trained[role]}" for role in doubtful)
            raise ValueError(
                f"{table.label} does not name its columns, and the training file had {before}: "
                f"give it that file's header, or say which they are with {'= and '.join(doubtful)}="
            )
