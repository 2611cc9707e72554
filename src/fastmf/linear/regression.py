"""Linear regression, ŷ = θ₀ + θ·x, fitted by minimizing the mean squared error."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastmf._kernels.float64 import simd
from fastmf._system.checks import check_choice
from fastmf._system.estimator import Estimator
from fastmf._system.threads import ENTRY_WORK, blas_limit, thread_count, useful_threads
from fastmf.linear.frames import frame_blocks, frame_matrix, is_frame
from fastmf.linear.inputs import Array, as_matrix, as_targets, as_weights, is_sparse, require_finite
from fastmf.linear.least_squares import regress

MIN_FREEDOM = 1e-4  # With a ridge the degrees of freedom are a difference, and fewer may be its rounding.


@dataclass(eq=False, repr=False)
class LinearRegression(Estimator):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is an (m, n) array, frame or sparse matrix; y is (m,) or (m, k); the weights are (m,)."""
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        X, names = frame_matrix(X) if is_frame(X) else (X, None)
        X, intercept = as_matrix("X", X), bool(self.fit_intercept)
        y, weights = _targets_and_weights(y, sample_weight, X.shape[0])
        result, (deviations, used) = regress(X, y, weights, self.ridge, self.method, intercept)

        freedom = (len(y) if weights is None else np.count_nonzero(weights)) - used
        noise = result.residual_norm / (np.sqrt(freedom) if freedom > MIN_FREEDOM else np.nan)
        both = np.array(np.broadcast_arrays(result.solution.T, noise[:, None] * deviations))
        if not intercept:
            both = np.insert(both, 0, 0.0, axis=2)
        rmse = result.residual_norm / np.sqrt(len(y) if weights is None else weights.sum())

        def per_target(values: Array) -> Any:
            return values if y.ndim == 2 else values[0] if values.ndim == 2 else float(values[0])

        self.coef_, self.standard_errors_ = map(per_target, both[:, :, 1:])
        self.intercept_, self.intercept_standard_error_ = map(per_target, both[:, :, 0])
        self.rmse_ = per_target(rmse)
        self.mse_ = self.rmse_ * self.rmse_
        self.rank_, self.condition_ = result.rank, result.condition
        self.method_, self.converged_ = result.method, result.converged
        self.n_features_in_ = X.shape[1]
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def predict(self, X: Any) -> Array:
        """Of shape (m,), or (m, k) for k targets."""
        if not hasattr(self, "coef_"):
            raise self._not_fitted()
        names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        blocks = [as_matrix("X", block) for block in (frame_blocks(X, names)[0] if is_frame(X) else [X])]
        if (width := sum(block.shape[1] for block in blocks)) != self.n_features_in_:
            raise ValueError(f"X has {width} features, but the model was fitted on {self.n_features_in_}")
        predicted = _product(blocks, self.coef_, self.intercept_)
        # NaN and infinity in X end up here, so X needs no pass of its own.
        if not np.isfinite(predicted).all():
            require_finite("X", frame_matrix(X, names)[0] if is_frame(X) else blocks[0])
        return predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. A constant target scores 1 if it is predicted exactly, else 0."""
        predicted = self.predict(X)
        predicted = predicted.reshape(len(predicted), -1)
        y, weights = _targets_and_weights(y, sample_weight, len(predicted))
        require_finite("y", y)
        if (y := y.reshape(len(y), -1)).shape != predicted.shape:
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


def _product(blocks: list[Any], coef: Array, intercept: Any) -> Array:
    """X coefᵀ + intercept, where X is the `blocks` side by side."""
    if is_sparse(blocks[0]):
        return blocks[0] @ coef.T + intercept
    if coef.ndim == 2:
        with blas_limit(thread_count(None)), np.errstate(invalid="ignore"):
            return (blocks[0] if len(blocks) == 1 else np.hstack(blocks)) @ coef.T + intercept
    predicted, coef = np.full(len(blocks[0]), intercept, np.float64), np.ascontiguousarray(coef, np.float64)
    n_threads = useful_threads(ENTRY_WORK * len(predicted) * len(coef))
    for block in blocks:
        simd.add_product(block, coef, predicted, n_threads)
        coef = coef[block.shape[1] :]
    return predicted


def _targets_and_weights(y: Any, weights: Any, rows: int) -> tuple[Array, Array | None]:
    targets = as_targets("y", frame_matrix(y)[0] if is_frame(y) else y, rows)
    return targets, as_weights("sample_weight", weights, rows)
