"""Linear regression, ŷ = θ₀ + θ·x, fitted by minimizing the mean squared error."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmf._kernels.float64 import simd
from fastmf._system.checks import check_choice, check_number
from fastmf._system.estimator import WeightedEstimator
from fastmf._system.threads import ENTRY_WORK, blas_limit, thread_count, useful_threads
from fastmf.linear import inputs
from fastmf.linear.frames import Columns, is_frame
from fastmf.linear.inputs import Doubles, Given, Matrix, as_matrix
from fastmf.linear.methods import solve
from fastmf.linear.problem import Problem


@dataclass(eq=False, repr=False)
class LinearRegression(WeightedEstimator):
    """Minimizes Σᵢ wᵢ (yᵢ − intercept − xᵢ·coef)² + ridge ‖coef‖², by any method of `lstsq`.

    Attributes:
        coef_: Of shape (n,), or (k, n) for k targets. Where columns depend on one another, the shortest.
        intercept_: A float, or of shape (k,).
        standard_errors_, intercept_standard_error_: Shaped like those two. NaN for what the data do not
            determine, when no degree of freedom is left, and after an iterative method.
        mse_, rmse_: The weighted mean squared error on the training rows, and its root.
        rank_, condition_, method_, converged_: As from `lstsq`, with the intercept counted as a column.
        feature_names_in_: The column names, if X was a frame. `predict` then finds the columns by name.

    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.intercept_, model.predict([[10]]).tolist()
    (1.0, [21.0])
    """

    fit_intercept: bool = True
    ridge: float = 0.0
    method: str = "auto"

    def fit(self, X: Given, y: Given, sample_weight: ArrayLike | None = None) -> Self:
        """X is an (m, n) array, frame or sparse matrix; y is (m,) or (m, k); the weights are (m,)."""
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        ridge, first = check_number("ridge", self.ridge), int(self.fit_intercept)
        columns = Columns.of(X) if is_frame(X) else None
        matrix = as_matrix("X", columns.matrix() if columns else X)
        precision = columns.precision() if columns else inputs.precision_of(X)
        y, weights = _targets_and_weights(y, sample_weight, matrix.shape[0])
        problem = Problem(matrix, y.reshape(len(y), -1), weights, ridge, first, precision)
        solution, errors = solve(problem, self.method, regression=True)

        def per_target(values: Doubles) -> Any:
            """The first axis, for the targets, is dropped if y had none."""
            if y.ndim == 2:
                return values
            return values[0] if values.ndim == 2 else values.item()

        self.coef_, self.standard_errors_ = per_target(solution.X[first:].T), per_target(errors[first:].T)
        self.intercept_ = per_target(solution.X[:first].sum(axis=0))
        self.intercept_standard_error_ = per_target(errors[:first].sum(axis=0))
        total_weight = len(y) if weights is None else weights.sum()
        self.rmse_ = per_target(solution.residual_norms / np.sqrt(total_weight))
        self.mse_ = self.rmse_ * self.rmse_
        self.rank_, self.condition_ = solution.rank, solution.condition
        self.method_, self.converged_ = solution.method, solution.converged
        self.n_features_in_ = matrix.shape[1]
        vars(self).pop("feature_names_in_", None)
        if columns:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        return self

    def predict(self, X: Given) -> Doubles:
        """Of shape (m,), or (m, k) for k targets."""
        if not hasattr(self, "coef_"):
            raise self._not_fitted()
        names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        columns = Columns.of(X, names) if is_frame(X) else None
        blocks = [as_matrix("X", block) for block in (columns.blocks if columns else [X])]
        width = sum(block.shape[1] for block in blocks)
        if width != self.n_features_in_:
            expected = f"is expecting {self.n_features_in_} features as input"
            raise ValueError(f"X has {width} features, but LinearRegression {expected}")
        predicted = _product(blocks, self.coef_) + self.intercept_
        # NaN and infinity in X end up here, so X needs no pass of its own.
        if not np.isfinite(predicted).all():
            inputs.require_finite("X", columns.matrix() if columns else blocks[0])
        return predicted

    def score(self, X: Given, y: Given, sample_weight: ArrayLike | None = None) -> float:
        """R², averaged over the targets. A constant target scores 1 if it is predicted exactly, else 0."""
        predicted = self.predict(X)
        predicted = predicted.reshape(len(predicted), -1)
        y, weights = _targets_and_weights(y, sample_weight, len(predicted))
        inputs.require_finite("y", y)
        y = y.reshape(len(y), -1)
        if y.shape != predicted.shape:
            raise ValueError(f"y has {y.shape[1]} targets, but the model predicts {predicted.shape[1]}")
        unit = np.where(y.any(axis=0), np.abs(y).max(axis=0), 1)  # Keeps the squares in range.
        error = np.average(((y - predicted) / unit) ** 2, axis=0, weights=weights)
        y = (y - y[0]) / unit
        variance = np.average((y - np.average(y, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
        return float(np.mean(1 - np.divide(error, variance, out=np.sign(error), where=variance > 0)))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.required = tags.target_tags.multi_output = tags.input_tags.sparse = True
        return tags


def _product(blocks: list[Matrix], coef: Doubles) -> Doubles:
    """X coefᵀ in float64, where X is the `blocks` side by side."""
    if inputs.is_sparse(blocks[0]):
        return blocks[0] @ coef.T
    if coef.ndim == 2:
        with blas_limit(thread_count(None)), np.errstate(invalid="ignore"):
            return (blocks[0] if len(blocks) == 1 else np.hstack(blocks)) @ coef.T
    predicted, coef = np.zeros(len(blocks[0])), np.ascontiguousarray(coef, np.float64)
    n_threads = useful_threads(ENTRY_WORK * len(predicted) * len(coef))
    for block in blocks:
        simd.add_product(block, coef, predicted, n_threads)
        coef = coef[block.shape[1] :]
    return predicted


def _targets_and_weights(y: Given, weights: ArrayLike | None, rows: int) -> tuple[Doubles, Doubles | None]:
    targets = inputs.as_targets("y", Columns.of(y).matrix() if is_frame(y) else y, rows)
    return targets, inputs.as_weights("sample_weight", weights, rows)
