"""What the public calls take, as types."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

from numpy.typing import ArrayLike

from fastmf.data.arrays import Text
from fastmf.data.interactions import Described
from fastmf.data.read.spark_frames import SparkEntries


class Frame(Protocol):
    """A pandas, Polars, Arrow or Spark table."""

    @property
    def columns(self) -> Iterable[object]: ...


class SparseMatrix(Protocol):
    def tocoo(self) -> object: ...


FilePath: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = FilePath | Sequence[FilePath] | Frame | Mapping[str, ArrayLike]
Data: TypeAlias = Table | Described | SparkEntries | SparseMatrix | ArrayLike  # whatever `read` takes
Features: TypeAlias = Table | tuple[ArrayLike, ArrayLike | SparseMatrix]
IdList: TypeAlias = ArrayLike | Text | Iterable[int] | Iterable[str]  # One id is a list of one.
ItemRule: TypeAlias = IdList | Data | Mapping[int, IdList] | Mapping[str, IdList]
ItemGroups: TypeAlias = Table | Mapping[int, int | str] | Mapping[str, int | str]
Unknown: TypeAlias = Literal["fallback", "error"]
