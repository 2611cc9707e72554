"""One feature as columns of numbers. Each kind is learned by `of`, and applied to some rows by a call."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Text, nulls, to_arrow, to_numpy
from fastmf.data.features.table import Column
from fastmf.data.features.words import rarity, words_in

if TYPE_CHECKING:
    import pyarrow as pa
    from scipy.sparse import csr_array

MAX_TAGS = 20_000  # of one column: the commonest
Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Ramps:
    """A number as ramps from 0 to 1 between its quantiles, so that any smooth curve of it can be learned.

    Outliers and long tails then do no harm.
    """

    name: str
    knots: list[float]

    @classmethod
    def of(cls, name: str, numbers: NDArray[np.number], n_ramps: int) -> Self:
        ordered = np.sort(numbers[~np.isnan(numbers)]).astype(np.float64)
        knots = ordered[np.diff(ordered, prepend=-np.inf) > 0]
        if len(knots) > n_ramps + 1:
            quantiles = np.unique(
                ordered[(np.linspace(0.005, 0.995, n_ramps + 1) * len(ordered)).astype(int)]
            )
            knots = quantiles if len(quantiles) > 1 else knots[[0, -1]]
        return cls(name, knots.tolist())

    @property
    def width(self) -> int:
        return max(len(self.knots) - 1, 0)

    def __call__(self, column: Column, rows: Positions) -> NDArray[np.float32]:
        """(ramp, row), with NaN where the number is missing."""
        if not isinstance(column, np.ndarray):
            raise TypeError(f"the feature {self.name!r} must hold numbers, as it did in the fit")
        knots = np.array(self.knots)[:, None]
        ramps = (column[rows] - knots[:-1]) / np.diff(knots, axis=0)
        return np.asarray(ramps.clip(0, 1), np.float32)

    def is_sound(self) -> bool:
        return self.width > 0 and bool((np.diff(self.knots) > 0).all())

    def __str__(self) -> str:
        return "a number"


@dataclass(frozen=True)
class Tags:
    """A 0/1 column for each category or tag that at least two rows have."""

    name: str
    tags: list[str]

    @classmethod
    def of(cls, name: str, lists: "pa.Array") -> Self:
        tags, counts = lists.flatten().drop_null().value_counts().flatten()
        common = tags.take(to_arrow(_commonest(to_numpy(counts)))).to_pylist()
        return cls(name, [tag for tag in common if tag])

    @property
    def width(self) -> int:
        return len(self.tags)

    def __call__(self, column: Column, rows: Positions) -> "csr_array":
        return _indicators(column.take(to_arrow(rows)), self.tags)

    def is_sound(self) -> bool:
        return self.width > 0

    def __str__(self) -> str:
        return f"{self.width:,} categories"


@dataclass(frozen=True)
class Words:
    """Free text as TF-IDF. A word that at least two rows have weighs its rarity, and a row has length 1."""

    name: str
    words: list[str]
    weights: list[float]

    @classmethod
    def of(cls, name: str, lists: "pa.Array") -> Self:
        words = words_in(lists)
        recurring = Tags.of(name, words).tags
        counts = np.bincount(_indicators(words, recurring).indices, minlength=len(recurring))
        kept = np.flatnonzero((counts > 1) & (counts < len(lists)))
        return cls(name, [recurring[at] for at in kept], rarity(counts[kept], len(lists)).tolist())

    @property
    def width(self) -> int:
        return len(self.words)

    def __call__(self, column: Column, rows: Positions) -> "csr_array":
        matrix = _indicators(words_in(column.take(to_arrow(rows))), self.words)
        matrix.data *= np.array(self.weights)[matrix.indices]
        return with_unit_rows(matrix)

    def is_sound(self) -> bool:
        return len(self.weights) == self.width > 0 and 1 <= min(self.weights) <= max(self.weights) < 100

    def __str__(self) -> str:
        return f"{self.width:,} words"


@dataclass(frozen=True)
class SparseColumns:
    """The columns of a sparse matrix that at least two rows have, each divided by its range."""

    name: str
    kept: list[int]
    ranges: list[float]

    @classmethod
    def of(cls, name: str, matrix: "csr_array") -> Self:
        columns, counts = np.unique(matrix.indices[matrix.data != 0], return_counts=True)
        kept = columns[_commonest(counts)]
        ranges = (matrix[:, kept].max(axis=0) - matrix[:, kept].min(axis=0)).toarray().ravel()
        return cls(name, kept[ranges > 0].tolist(), ranges[ranges > 0].tolist())

    @property
    def width(self) -> int:
        return len(self.kept)

    def __call__(self, column: "csr_array", rows: Positions) -> "csr_array":
        part = column[rows][:, self.kept]
        part.data /= np.array(self.ranges)[part.indices]
        return part

    def is_sound(self) -> bool:
        return len(self.ranges) == self.width > 0 and min(self.kept) >= 0 and min(self.ranges) > 0

    def __str__(self) -> str:
        return f"{self.width:,} columns"


Coding = Ramps | Tags | Words | SparseColumns


def with_unit_rows(matrix: "csr_array") -> "csr_array":
    """In place."""
    lengths = np.sqrt(matrix.power(2).sum(axis=1)).clip(1e-30)
    matrix.data /= lengths.repeat(np.diff(matrix.indptr))
    return matrix


def _commonest(counts: NDArray[np.integer]) -> Positions:
    return np.argsort(-counts, kind="stable")[: min(MAX_TAGS, np.count_nonzero(counts > 1))]


def _indicators(lists: "pa.Array", tags: list[str]) -> "csr_array":
    """1 where a list holds one of `tags`."""
    import pyarrow.compute as pc
    import scipy.sparse

    places = pc.index_in(lists.flatten(), value_set=to_arrow(Text.from_strings(tags)))
    found = ~nulls(places)
    pairs = to_numpy(lists.value_parent_indices())[found], to_numpy(places)[found]
    return scipy.sparse.csr_array((found[found], pairs), (len(lists), len(tags))).astype(np.float32)
