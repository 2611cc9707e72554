"""Filling the gaps in a dense table."""

import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from itertools import zip_longest
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmf._system.checks import check_choice, check_integer
from fastmf._system.estimator import Estimator
from fastmf._system.limits import require_memory
from fastmf._system.progress import progress
from fastmf._system.threads import blas_limit, thread_count
from fastmf._system.warning import warn
from fastmf.backends.dense import Doubles, slices
from fastmf.linear.frames import library_of
from fastmf.models.factorization import MAX_RANK
from fastmf.models.imputation.gaps import GappyArray, GappyFrame, with_gaps
from fastmf.models.imputation.settling import analyze

BLOCK_CELLS = 1 << 20
FARTHEST = 1e9  # standard deviations; a new cell beyond that would overflow the row solver


@dataclass(frozen=True, eq=False)
class Scales:
    """What takes the columns that vary to a mean of 0 and a spread of 1."""

    varying: NDArray[np.bool_]
    lows: Doubles  # of all columns, 0 for one without a known cell
    highs: Doubles
    units: Doubles  # Dividing by these first keeps the squares in range.
    means: Doubles
    spreads: Doubles

    @classmethod
    def of(cls, numbers: Doubles) -> "Scales":
        lows, highs = (np.nan_to_num(extreme.reduce(numbers)) for extreme in (np.fmin, np.fmax))
        varying = lows < highs
        _, exponents = np.frexp(np.maximum(-lows, highs)[varying])
        units = np.ldexp(0.5, exponents)
        scaled = numbers.compress(varying, axis=1) / units
        gaps = np.isnan(scaled)
        cells, counts = np.flatnonzero(gaps), len(gaps) - gaps.sum(axis=0)
        scaled.put(cells, 0)  # NumPy's nanmean and nanstd take three times as long.
        means = scaled.sum(axis=0) / counts
        scaled -= means
        scaled.put(cells, 0)
        spreads = np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / counts)
        return cls(varying, lows, highs, units, means, spreads)

    def entering(self, numbers: Doubles) -> Doubles:
        scaled = np.divide(numbers.compress(self.varying, axis=1), self.units, order="C")
        scaled -= self.means
        scaled /= self.spreads
        return scaled.clip(-FARTHEST, FARTHEST, out=scaled)

    def leaving(self, standardized: Doubles, columns: NDArray[np.intp]) -> Doubles:
        """Cells of these varying columns, in the table's units."""
        return (standardized * self.spreads[columns] + self.means[columns]) * self.units[columns]


@dataclass(eq=False, repr=False)
class LowRankImputer(Estimator):
    """Fills each gap (NaN or null) with its expected value given the rest of its row, by factor analysis.

    X is a (rows, columns) array or a pandas, Polars or Arrow frame of numbers, on any scales. It comes back
    as the same kind of object with only the gaps changed. With `clip`, an estimate stays inside the range
    that its column had in the fit. `rank` is an upper limit on the number of factors, and `rank_` says how
    many are used. The shrinkage and each column's noise are learned.

    >>> nan = float("nan")
    >>> X = [[n, 100 * n] for n in range(50)] + [[20, nan]]
    >>> float(LowRankImputer().fit_transform(X)[-1, 1].round(-1))
    2000.0
    """

    rank: int = 128
    _: KW_ONLY
    clip: bool = True
    n_threads: int | None = None
    random_state: int | None = 0
    verbose: bool | None = None

    def fit(self, X: object, y: object = None) -> Self:
        """Learn how the columns go together. X need not have gaps; y is ignored."""
        self._fit(with_gaps(X))
        return self

    def transform(self, X: object) -> Any:
        """A copy of X, which has the columns of the fit in the same order, with its gaps filled."""
        self._check_fitted()
        table = with_gaps(X)
        self._check_columns(table.names, table.numbers.shape[1])
        return self._filled(table)

    def fit_transform(self, X: object, y: object = None) -> Any:
        table = with_gaps(X)
        self._fit(table)
        return self._filled(table)

    def _fit(self, table: GappyArray | GappyFrame) -> None:
        rank, n_threads = check_integer("rank", self.rank, 1, MAX_RANK), thread_count(self.n_threads)
        check_choice("clip", self.clip, (True, False))
        if self.random_state is not None:
            check_integer("random_state", self.random_state, 0)
        numbers = table.numbers
        empty = np.isnan(numbers).all(axis=0)
        if empty.all():
            raise ValueError(f"there is nothing to fit: X, of shape {numbers.shape}, has no known cell")
        require_memory(80 * numbers.size, f"a table of {numbers.size:,} cells")
        if empty.any():
            labels = table.names or range(numbers.shape[1])
            columns = [labels[at] for at in np.flatnonzero(empty)]
            warn(f"the columns {columns} have no known cell, and are filled with 0")

        scales, model = Scales.of(numbers), None
        if scales.varying.any():
            standardized = scales.entering(numbers)
            standardized = standardized[~np.isnan(standardized).all(axis=1)]
            with blas_limit(1), progress("LowRankImputer", None, " steps", self.verbose) as advance:
                model = analyze(standardized, rank, self.random_state, n_threads, advance)
        self._scales, self._model, self.n_features_in_ = scales, model, numbers.shape[1]
        self.rank_ = 0 if model is None else model.rank
        vars(self).pop("feature_names_in_", None)
        if table.names is not None:
            self.feature_names_in_ = np.array(table.names, object)

    def _filled(self, table: GappyArray | GappyFrame) -> Any:
        numbers, scales, n_threads = table.numbers, self._scales, thread_count(self.n_threads)
        estimates = np.tile(scales.lows, (len(numbers), 1))
        if self._model is not None:
            with blas_limit(1), progress("filling", len(numbers), " rows", self.verbose) as advance:
                for run in slices(len(numbers), BLOCK_CELLS // numbers.shape[1]):
                    block = scales.entering(numbers[run])
                    rows, columns = np.divmod(np.flatnonzero(np.isnan(block)), block.shape[1])
                    cells = scales.leaving(self._model.expected(block, n_threads), columns)
                    estimates[run][rows, np.flatnonzero(scales.varying)[columns]] = cells
                    advance(len(block))
        if self.clip:
            estimates.clip(scales.lows, scales.highs, out=estimates)
        return self._as_asked(table.filled(estimates), table.names)

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise self._not_fitted()

    def _check_columns(self, names: Sequence[str] | None, count: int) -> None:
        if names is not None and hasattr(self, "feature_names_in_"):
            for at, pair in enumerate(zip_longest(names, self.feature_names_in_)):
                if pair[0] != pair[1]:
                    given, fitted = ("absent" if name is None else repr(name) for name in pair)
                    raise ValueError(
                        f"the columns must be those of the fit, in the same order: "
                        f"column {at} is {given}, but was {fitted}"
                    )
        if count != self.n_features_in_:
            expected = f"is expecting {self.n_features_in_} features as input"
            raise ValueError(f"X has {count} features, but LowRankImputer {expected}")

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[np.object_]:
        """The names of the columns, which are those that came in; for an array "x0", "x1" and so on."""
        self._check_fitted()
        if input_features is not None:
            self._check_columns(input_features, len(input_features))
            return np.array(input_features, object)
        numbered = [f"x{at}" for at in range(self.n_features_in_)]
        return np.array(getattr(self, "feature_names_in_", numbered), object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """As in scikit-learn: with "pandas" or "polars", whatever comes in goes out as such a frame."""
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}  # `clone` copies it by this name.
        return self

    def _as_asked(self, filled: Any, names: list[str] | None) -> Any:
        sklearn = sys.modules.get("sklearn")
        everywhere = sklearn.get_config()["transform_output"] if sklearn else "default"
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform", everywhere)
        if wanted in ("default", library_of(filled)):
            return filled
        columns = filled.T if names is None else (np.asarray(filled[name]) for name in names)
        by_name = dict(zip(self.get_feature_names_out(names), columns, strict=True))
        return import_module(wanted).DataFrame(by_name)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags, tags.input_tags.allow_nan = TransformerTags(["float64", "float32"]), True
        return tags
