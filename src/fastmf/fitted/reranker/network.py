"""The ranking function: score = second_layer · max(0, first_layer @ features + biases)."""

from dataclasses import dataclass

import numpy as np

from fastmf._kernels.float32 import simd
from fastmf.backends.dense import Doubles, Floats
from fastmf.fitted.records import require_shape

LEARNED = "learned"


@dataclass(frozen=True, eq=False)
class Network:
    first_layer: Floats  # (unit, feature)
    biases: Floats
    second_layer: Floats
    name: str = LEARNED  # or the one signal that it follows

    @classmethod
    def linear(cls, slopes: Doubles | Floats, intercept: float, name: str = LEARNED) -> "Network":
        """z = max(0, z) − max(0, −z)"""
        signs = np.array([1, -1], np.float32)
        return cls(np.outer(signs, slopes).astype(np.float32), signs * np.float32(intercept), signs, name)

    @classmethod
    def sum_of(cls, networks: list["Network"], scale: float = 1.0) -> "Network":
        return cls(
            np.ascontiguousarray(np.concatenate([network.first_layer for network in networks])),
            np.concatenate([network.biases for network in networks]),
            np.concatenate([network.second_layer for network in networks]) * np.float32(scale),
        )

    def scores(self, features: Floats) -> Floats:
        """(feature, query, candidate) to (query, candidate). Features past its own are not read."""
        n_units, n_features = self.first_layer.shape
        hidden = np.empty((n_units, features.shape[2]), np.float32)
        out = np.empty(features.shape[1:], np.float32)
        simd.network_scores(
            features[:n_features], self.first_layer, self.biases, self.second_layer, hidden, out
        )
        return out

    def attributions(self, features: Floats, reference: Floats) -> Doubles:
        """Each feature's part in the difference between two scores. The parts add up to it.

        These are the integrated gradients along the straight path, on which a unit is active for the share
        (max(0, end) − max(0, start)) / (end − start) of the way.
        """
        first_layer = self.first_layer.astype(np.float64)
        n_features = first_layer.shape[1]
        start = first_layer @ reference[:n_features] + self.biases
        end = first_layer @ features[:n_features] + self.biases
        moved = end != start
        active = np.where(moved, (end.clip(0) - start.clip(0)) / np.where(moved, end - start, 1), start > 0)
        return (self.second_layer * active) @ first_layer * (features - reference)[:n_features]

    def check(self, n_features: int) -> None:
        n_units = len(self.biases)
        require_shape(self.first_layer, n_units, n_features)
        require_shape(self.biases, n_units)
        require_shape(self.second_layer, n_units)
        largest = max(abs(array).max() for array in (self.first_layer, self.biases, self.second_layer))
        if largest > 1e9:
            raise ValueError("a weight of the ranking function is out of range")
