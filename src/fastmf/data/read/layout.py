"""How a table is to be read, and how one was read, so that a model can read the next one alike."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from math import isfinite
from numbers import Real

from fastmf._system.checks import check_choice
from fastmf.data.compressing import DUPLICATES
from fastmf.data.read.columns import ROLES, Column, position_of
from fastmf.data.read.sources import Source


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `fastmf.read`. None leaves the choice to the reader."""

    user: Column = None
    item: Column = None
    value: Column = None
    weight: Column = None
    time: Column = None
    duplicates: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    wide: bool | None = None
    missing: float | None = None
    legacy_encoding: str | None = None  # Of text that proves not to be Unicode. By default Windows-1252.

    def __post_init__(self) -> None:
        check_choice("duplicates", self.duplicates, (None, *DUPLICATES))
        check_choice("quotes", self.quotes, (None, True, False))
        check_choice("wide", self.wide, (None, True, False))
        if not isinstance(self.missing, Real | None):
            raise TypeError(f"missing must be a number, not {self.missing!r}")
        for encoding in filter(None, (self.encoding, self.legacy_encoding)):
            try:
                "".encode(encoding)
            except (LookupError, TypeError):
                raise ValueError(f"encoding must be a name such as 'cp1252', not {encoding!r}") from None

    @property
    def columns(self) -> dict[str, Column]:
        """The columns that are given, by role."""
        given = {role: getattr(self, role) for role in ROLES}
        return {
            role: column for role, column in given.items() if not self.declines(role) and column is not None
        }

    def declines(self, role: str) -> bool:
        column = getattr(self, role)
        return column is False or (isinstance(column, str) and not column)

    def given(self) -> dict[str, str | int | float]:
        return {name: option for name, option in asdict(self).items() if option is not None}

    def with_columns(self, columns: dict[str, Column]) -> "ReadOptions":
        return replace(self, **columns)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ColumnLayout:
    """`options` name the columns that were taken. A table without a header has only their `positions`."""

    options: ReadOptions = ReadOptions()
    positions: dict[str, int] = field(default_factory=dict)
    width: int = 0  # The table's number of columns, if that is known.

    @classmethod
    def of(cls, table: Source, options: ReadOptions, positions: dict[str, int]) -> "ColumnLayout":
        named = [role for role in positions if table.has_header or role in options.columns]
        columns: dict[str, Column] = {role: "" if options.declines(role) else None for role in ROLES}
        columns |= {role: table.names[positions[role]] for role in named}
        options = options.with_columns(columns)
        missing = options.missing
        missing = float(missing) if missing is not None and isfinite(missing) else None
        return cls(replace(options, missing=missing), positions, len(table.names))

    def to_json(self) -> dict[str, object]:
        return {"options": self.options.given(), "positions": self.positions, "width": self.width}

    @classmethod
    def from_json(cls, kept: object) -> "ColumnLayout":
        """The reverse of `to_json`. Raises ValueError for anything that it could not have given."""
        if isinstance(kept, dict):
            with suppress(AttributeError, TypeError, ValueError):
                layout = replace(cls(**kept), options=ReadOptions(**kept.get("options", {})))
                are_names = all(isinstance(name, str) for name in layout.options.columns.values())
                if are_names and all(type(at) is int for at in (layout.width, *layout.positions.values())):
                    return layout
        raise ValueError("its columns are not named")

    def recalled(self, typed: ReadOptions) -> ReadOptions:
        """`typed`, with its gaps filled in. The next file may well be Unicode, whatever the last one was."""
        encoding = self.options.encoding or self.options.legacy_encoding
        kept = replace(self.options, encoding=None, legacy_encoding=encoding, wide=None)
        return replace(kept, **typed.given())  # type: ignore[arg-type]

    def options_for(self, table: Source, typed: ReadOptions) -> ReadOptions:
        """As `recalled`, without the columns that `table` lacks or that are `typed` for another role."""
        taken = [position_of(column, table.names, role) for role, column in typed.columns.items()]
        free = {name.lower() for at, name in enumerate(table.names) if at not in taken}
        if not table.has_header and self.width not in (0, len(table.names)):
            free.clear()
        lacking = [role for role, name in self.options.columns.items() if str(name).lower() not in free]
        return self.recalled(typed).with_columns({role: getattr(typed, role) for role in lacking})

    def refuse_doubtful_guess(self, table: Source, guessed: dict[str, int]) -> None:
        """Going by the order of the columns is no good where the training table had another order."""
        trained = {role: at for role, at in self.positions.items() if role in guessed and role != "time"}
        doubtful = []
        if len(table.names) == self.width:
            doubtful = [role for role, at in trained.items() if guessed[role] != at]
        elif trained.get("item", self.width) < trained.get("user", 0):
            doubtful = ["user", "item"]
        if doubtful:
            before = ", ".join(f"the {role} in column {trained[role]}" for role in doubtful)
            raise ValueError(
                f"this table does not name its columns, and the training data had {before}: "
                f"give it that header, or say which they are with {'= and '.join(doubtful)}="
            )
