"""Features of any kind as a bounded number of centred columns, in groups that share a strength."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Text, nulls, to_arrow, to_numpy
from fastmf.data.features.table import FeatureTable

MAX_WIDTH = 128
MAX_GROUPS = 12
MAX_TAGS = 20_000  # of one column: the commonest
MAX_RAMPS = 16
SAMPLE_ROWS = 50_000  # The encoding is learned from at most so many, and applied to so many at a time.
VARIANCE = 3.0  # of a group's columns together


@dataclass(frozen=True)
class Ramps:
    """A number as ramps from 0 to 1 between its quantiles, so that any smooth curve of it can be learned.

    Outliers and long tails then do no harm.
    """

    name: str
    knots: list[float]

    @classmethod
    def of(cls, name: str, numbers: NDArray[Any], n_ramps: int) -> "Ramps":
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

    def __call__(self, column: Any, rows: NDArray[np.intp]) -> Any:
        if not isinstance(column, np.ndarray):
            raise TypeError(f"the feature {self.name!r} must hold numbers, as it did in the fit")
        knots = np.array(self.knots)[:, None]
        return ((column[rows] - knots[:-1]) / np.diff(knots, axis=0)).clip(0, 1).astype(np.float32)


@dataclass(frozen=True)
class Tags:
    """A 0/1 column for each category or tag that at least two rows have."""

    name: str
    tags: list[str]

    @classmethod
    def of(cls, name: str, lists: Any) -> "Tags":
        tags, counts = lists.flatten().drop_null().value_counts().flatten()
        common = tags.take(to_arrow(_commonest(to_numpy(counts)))).to_pylist()
        return cls(name, [tag for tag in common if tag])

    @property
    def width(self) -> int:
        return len(self.tags)

    def __call__(self, column: Any, rows: NDArray[np.intp]) -> Any:
        import pyarrow.compute as pc
        import scipy.sparse

        lists = column.take(to_arrow(rows))
        places = pc.index_in(lists.flatten(), value_set=to_arrow(Text.from_strings(self.tags)))
        found = ~nulls(places)
        pairs = to_numpy(lists.value_parent_indices())[found], to_numpy(places)[found]
        return scipy.sparse.csr_array((found[found], pairs), (len(rows), self.width)).astype(np.float32)


@dataclass(frozen=True)
class SparseColumns:
    """The columns of a sparse matrix that at least two rows have, each divided by its range."""

    name: str
    kept: list[int]
    ranges: list[float]

    @classmethod
    def of(cls, name: str, matrix: Any) -> "SparseColumns":
        columns, counts = np.unique(matrix.indices[matrix.data != 0], return_counts=True)
        kept = columns[_commonest(counts)]
        ranges = (matrix[:, kept].max(axis=0) - matrix[:, kept].min(axis=0)).toarray().ravel()
        return cls(name, kept[ranges > 0].tolist(), ranges[ranges > 0].tolist())

    @property
    def width(self) -> int:
        return len(self.kept)

    def __call__(self, column: Any, rows: NDArray[np.intp]) -> Any:
        part = column[rows][:, self.kept]
        part.data /= np.array(self.ranges)[part.indices]
        return part


Coding = Ramps | Tags | SparseColumns


def _commonest(counts: NDArray[Any]) -> NDArray[np.intp]:
    return np.argsort(-counts, kind="stable")[: min(MAX_TAGS, np.count_nonzero(counts > 1))]


def _coded(codings: list[Coding], table: FeatureTable, rows: NDArray[np.intp]) -> Any:
    """Dense for numbers, with NaN where they are missing; else sparse."""
    for name in {coding.name for coding in codings} - table.columns.keys():
        raise ValueError(f"the features lack {name!r}, which the fit had")
    parts = [coding(table.columns[coding.name], rows) for coding in codings]
    if isinstance(codings[0], Ramps):
        return np.concatenate(parts).T
    import scipy.sparse

    return scipy.sparse.hstack(parts, "csr") if len(parts) > 1 else parts[0]


def _filled(coded: Any, mean: NDArray[Any]) -> Any:
    if isinstance(coded, np.ndarray):
        np.copyto(coded, mean, where=np.isnan(coded))
    return coded


def _main_directions(coded: Any, mean: NDArray[Any], width: int) -> NDArray[Any]:
    """Roughly the first principal components, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((len(mean), width))
    for _ in range(4):
        basis = np.linalg.qr(coded.T @ (coded @ basis - mean @ basis))[0]
    return basis


@dataclass(frozen=True, eq=False)
class Group:
    """(coded − mean) @ projection"""

    codings: list[Coding]
    mean: NDArray[np.float32]
    projection: NDArray[np.float32]

    @classmethod
    def of(cls, codings: list[Coding], table: FeatureTable, rows: NDArray[np.intp], width: int) -> "Group":
        coded = _coded(codings, table, rows)
        dense = isinstance(coded, np.ndarray)
        mean = (np.nanmean(coded, axis=0) if dense else coded.mean(axis=0)).astype(np.float32)
        coded = _filled(coded, mean)
        basis = _main_directions(coded, mean, width) if width < len(mean) else np.eye(width, dtype=np.float32)
        variance = (coded @ basis).var(axis=0).sum()
        # The floor keeps a group that few rows have from being blown up.
        return cls(
            codings, mean, (basis * (VARIANCE / max(variance, 0.25)) ** 0.5).astype(np.float32, order="C")
        )

    def __call__(self, table: FeatureTable, rows: NDArray[np.intp]) -> NDArray[Any]:
        coded = _filled(_coded(self.codings, table, rows), self.mean)
        return np.asarray(coded @ self.projection - self.mean @ self.projection)


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    groups: list[Group]

    @classmethod
    def of(cls, table: FeatureTable, codes: NDArray[np.intp]) -> "FeatureEncoder":
        """Learned from the ids with these codes. Each column is a group, unless there are too many."""
        if len(codes) > SAMPLE_ROWS:
            codes = np.sort(np.random.default_rng(0).choice(codes, SAMPLE_ROWS, replace=False))
        rows = table.rows[codes]
        numeric = {name: column for name, column in table.columns.items() if isinstance(column, np.ndarray)}
        n_filled = sum(not np.isnan(column[rows[:1000]]).all() for column in numeric.values())
        n_ramps = min(max(MAX_WIDTH // 2 // max(n_filled, 1), 1), MAX_RAMPS)
        ramps: list[Coding] = [Ramps.of(name, column[rows], n_ramps) for name, column in numeric.items()]
        others: list[Coding] = [
            SparseColumns.of(name, column[rows])
            if hasattr(column, "indptr")
            else Tags.of(name, column.take(to_arrow(rows)))
            for name, column in table.columns.items()
            if name not in numeric
        ]
        members: list[list[Coding]] = []
        for codings in ([coding for coding in kind if coding.width] for kind in (ramps, others)):
            members += [codings] if len(codings) > MAX_GROUPS // 2 else [[coding] for coding in codings]
        # The widest groups are cut down to one size, the largest that fits.
        widths = np.array([sum(coding.width for coding in codings) for codings in members], int)
        limit = max(size for size in range(1, MAX_WIDTH + 1) if widths.clip(max=size).sum() <= MAX_WIDTH)
        shares = zip(members, widths.clip(max=limit).tolist(), strict=True)
        return cls([Group.of(codings, table, rows, width) for codings, width in shares])

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where each group's columns start and stop."""
        return list(pairwise(accumulate((group.projection.shape[1] for group in self.groups), initial=0)))

    @property
    def width(self) -> int:
        return sum(group.projection.shape[1] for group in self.groups)

    @property
    def tag_columns(self) -> set[str]:
        return {coding.name for group in self.groups for coding in group.codings if isinstance(coding, Tags)}

    def encode(self, table: FeatureTable) -> NDArray[np.float32]:
        """(len(table.ids), width). Zeros stand for the average."""
        out = np.empty((len(table.ids), self.width), np.float32)
        for start in range(0, len(out), SAMPLE_ROWS):
            run = slice(start, start + SAMPLE_ROWS)
            for group, (first, stop) in zip(self.groups, self.spans, strict=True):
                out[run, first:stop] = group(table, table.rows[run])
        return out

    def check(self) -> None:
        """Raise unless the groups, which came from a file, could have come from `of`."""
        for group in self.groups:
            width = sum(coding.width for coding in group.codings)
            one_kind = len(set(map(type, group.codings))) == 1
            fits = group.mean.shape == group.projection.shape[:-1] == (width,)
            if not (one_kind and fits and all(map(_is_sound, group.codings))):
                raise ValueError("the features' encoding is out of range")


def _is_sound(coding: Coding) -> bool:
    if isinstance(coding, Ramps) and not (np.diff(coding.knots) > 0).all():
        return False
    if isinstance(coding, SparseColumns):
        return len(coding.kept) == len(coding.ranges) and min(coding.kept) >= 0 and min(coding.ranges) > 0
    return coding.width > 0
