"""Features of any kind as a bounded number of centred columns, in groups that share a strength."""

import re
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import to_arrow
from fastmf.data.features.codings import Coding, Positions, Ramps, SparseColumns, Tags, Words
from fastmf.data.features.table import YEAR_IN, FeatureTable
from fastmf.data.features.words import is_free_text

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_WIDTH = 128
MAX_GROUPS = 12
MAX_RAMPS = 16
SAMPLE_ROWS = 50_000  # The encoding is learned from at most so many, and applied to so many at a time.
VARIANCE = 3.0  # of a group's columns together

Floats = NDArray[np.float32]
Coded: TypeAlias = "Floats | csr_array"


def _sparse_coding(name: str, table: FeatureTable, rows: Positions) -> Coding:
    column = table.columns[name]
    if hasattr(column, "indptr"):
        return SparseColumns.of(name, column[rows])
    lists = column.take(to_arrow(rows))
    if name in table.texts and is_free_text(lists):
        return Words.of(name, lists)
    return Tags.of(name, lists)


def _coded(codings: list[Coding], table: FeatureTable, rows: Positions) -> Coded:
    """Dense for numbers, with NaN where they are missing; else sparse."""
    for name in {coding.name for coding in codings} - table.columns.keys():
        raise ValueError(f"the features lack {name!r}, which the fit had")
    parts = [coding(table.columns[coding.name], rows) for coding in codings]
    if isinstance(codings[0], Ramps):
        return np.concatenate(parts).T
    import scipy.sparse

    return scipy.sparse.hstack(parts, "csr") if len(parts) > 1 else parts[0]


def _filled(coded: Coded, mean: Floats) -> Coded:
    if isinstance(coded, np.ndarray):
        np.copyto(coded, mean, where=np.isnan(coded))
    return coded


def _main_directions(coded: Coded, mean: Floats, width: int) -> NDArray[np.floating]:
    """Roughly the first principal components, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((len(mean), width))
    for _ in range(4):
        basis = np.linalg.qr(coded.T @ (coded @ basis - mean @ basis))[0]
    return basis


@dataclass(frozen=True, eq=False)
class Group:
    """(coded − mean) @ projection"""

    codings: list[Coding]
    mean: Floats
    projection: Floats

    @classmethod
    def of(cls, codings: list[Coding], table: FeatureTable, rows: Positions, width: int) -> "Group":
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

    def __call__(self, table: FeatureTable, rows: Positions) -> Floats:
        coded = _filled(_coded(self.codings, table, rows), self.mean)
        return np.asarray(coded @ self.projection - self.mean @ self.projection)


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    groups: list[Group]
    unused: list[str] = field(default_factory=list)  # the columns that had nothing to learn from

    @classmethod
    def of(cls, table: FeatureTable, codes: Positions) -> "FeatureEncoder":
        """Learned from the ids with these codes. Each column is a group, unless there are too many."""
        if len(codes) > SAMPLE_ROWS:
            codes = np.sort(np.random.default_rng(0).choice(codes, SAMPLE_ROWS, replace=False))
        rows = table.rows[codes]
        numeric = {name: column for name, column in table.columns.items() if isinstance(column, np.ndarray)}
        n_filled = sum(not np.isnan(column[rows[:1000]]).all() for column in numeric.values())
        n_ramps = min(max(MAX_WIDTH // 2 // max(n_filled, 1), 1), MAX_RAMPS)
        ramps: list[Coding] = [Ramps.of(name, column[rows], n_ramps) for name, column in numeric.items()]
        others = [_sparse_coding(name, table, rows) for name in table.columns if name not in numeric]
        members: list[list[Coding]] = []
        for codings in ([coding for coding in kind if coding.width] for kind in (ramps, others)):
            members += [codings] if len(codings) > MAX_GROUPS // 2 else [[coding] for coding in codings]
        # The widest groups are cut down to one size, the largest that fits.
        widths = np.array([sum(coding.width for coding in codings) for codings in members], int)
        limit = max(size for size in range(1, MAX_WIDTH + 1) if widths.clip(max=size).sum() <= MAX_WIDTH)
        shares = zip(members, widths.clip(max=limit).tolist(), strict=True)
        groups = [Group.of(codings, table, rows, width) for codings, width in shares]
        unused = [coding.name for coding in ramps + others if not coding.width]
        return cls(groups, [name for name in unused if not name.startswith(YEAR_IN)])

    def uses(self) -> dict[str, str]:
        """How each column is used. A matrix, or a column of vectors, has one entry."""
        uses = dict.fromkeys(self.unused, "unused, as its values are all the same or never recur")
        for coding in self.codings:
            uses[coding.name] = str(coding)
            if coding.name.startswith(YEAR_IN) and coding.name.removeprefix(YEAR_IN) in self.unused:
                uses.pop(coding.name.removeprefix(YEAR_IN))
        in_vectors = {name: re.fullmatch(r"(?s)(.*)\[\d+ of (\d+)\]", name) for name in uses}
        vectors = {match[1]: f"{match[2]} numbers" for match in in_vectors.values() if match}
        return {name: use for name, use in uses.items() if not in_vectors[name]} | vectors

    @property
    def codings(self) -> list[Coding]:
        return [coding for group in self.groups for coding in group.codings]

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where each group's columns start and stop."""
        return list(pairwise(accumulate((group.projection.shape[1] for group in self.groups), initial=0)))

    @property
    def width(self) -> int:
        return sum(group.projection.shape[1] for group in self.groups)

    @property
    def tag_columns(self) -> set[str]:
        return {coding.name for coding in self.codings if isinstance(coding, Tags | Words)}

    def encode(self, table: FeatureTable) -> Floats:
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
            one_kind = len({isinstance(coding, Ramps) for coding in group.codings}) == 1
            fits = group.mean.shape == group.projection.shape[:-1] == (width,)
            if not (one_kind and fits and all(coding.is_sound() for coding in group.codings)):
                raise ValueError("the features' encoding is out of range")
