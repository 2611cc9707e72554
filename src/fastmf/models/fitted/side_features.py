"""Side features in a fit and in a fitted model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmf._system.limits import require_memory
from fastmf.backends.base import Backend
from fastmf.backends.dense import Doubles, Floats, padded_width, slices, zeros
from fastmf.data.features.encoding import FeatureEncoder
from fastmf.data.features.table import read_features
from fastmf.data.ids.index import Ids
from fastmf.models.fitted.state import Fitted
from fastmf.models.fitted.tensor_file import checked, prefixed, section
from fastmf.scoring.factors import ROLES


@dataclass(frozen=True, eq=False)
class SideFeatures:
    """The encoded features of some users or items, a row for each of `ids`."""

    encoder: FeatureEncoder
    ids: Ids
    values: Floats

    @classmethod
    def for_fit(cls, source: Any, side: int, backend: Backend) -> "SideFeatures":
        """The encoding is learned from the rows with entries: only they can tell what a feature means."""
        role, known = ROLES[side], backend.ids[side]
        table = read_features(source, role, known)
        codes = known.locate(table.ids, role)
        with_entries = np.flatnonzero((codes >= 0) & (backend.counts[side][codes] > 0))
        if len(with_entries) == 0:
            given, needed = (
                str(ids.take(range(min(3, len(ids)))).to_pylist())[1:-1] for ids in (table.ids, known)
            )
            raise ValueError(
                f"{role}_features: none of its ids ({given}, ...) has an entry in the data ({needed}, ...)"
            )
        encoder = FeatureEncoder.of(table, with_entries)
        require_memory(8 * (len(known) + len(table.ids)) * encoder.width, f"encoding {role}_features")
        return cls(encoder, table.ids, encoder.encode(table))

    @classmethod
    def for_model(cls, source: Any, side: int, fitted: Fitted) -> "SideFeatures":
        """Encoded as in the fit."""
        role, encoder = ROLES[side], stored_encoder(fitted, side)
        if encoder is None:
            raise ValueError(f"this model was fitted without {role}_features, so it cannot use any")
        table = read_features(source, role, fitted.factors.sides[side].ids, encoder.tag_columns)
        return cls(encoder, table.ids, encoder.encode(table))

    def beside(self, others: Floats, side: int, backend: Backend) -> Floats:
        """`others`, then these features, for each row of a fit. Rows without entries get zeros."""
        first, codes = others.shape[1], self.ids.locate(backend.ids[side], ROLES[side])
        out = zeros(len(others), padded_width(max(first + self.encoder.width, 1)))
        out[:, :first] = others
        rows = np.flatnonzero((codes >= 0) & (backend.counts[side] > 0))
        for run in slices(len(rows), 4096):
            out[rows[run], first : first + self.encoder.width] = self.values[codes[rows[run]]]
        return out

    def groups(self, first: int) -> list[slice]:
        return [slice(first + start, first + stop) for start, stop in self.encoder.spans]

    def learned(self, side: int, **cold: Doubles) -> dict[str, Any]:
        """What the model keeps: the encoder, and the matrices that `cold_slopes` gives back."""
        slopes = {name: matrix[: 1 + self.encoder.width].astype(np.float32) for name, matrix in cold.items()}
        return prefixed(f"{ROLES[side]}.features", self.encoder.to_state() | prefixed("cold", slopes))


def features_for_fit(sources: tuple[Any, Any], backend: Backend) -> tuple[SideFeatures | None, ...]:
    return tuple(
        None if one is None else SideFeatures.for_fit(one, side, backend) for side, one in enumerate(sources)
    )


def cold_slopes(fitted: Fitted, side: int) -> dict[str, Floats]:
    """A row without entries is (1, features) @ these: "rows" for (vector, bias), the rest for extras."""
    return section(f"{ROLES[side]}.features.cold", fitted.learned)


def stored_encoder(fitted: Fitted, side: int) -> FeatureEncoder | None:
    state = section(f"{ROLES[side]}.features", fitted.learned)
    return FeatureEncoder.from_state(state) if state else None


def check_features(fitted: Fitted) -> None:
    """Raise if what a file holds of the features could not have come from a fit."""
    for side, own in enumerate(fitted.factors.sides):
        if encoder := stored_encoder(fitted, side):
            slopes = cold_slopes(fitted, side)
            for name in {"rows", *slopes}:
                width = fitted.factors.rank + 1 if name == "rows" else own.extras[name].shape[1]
                checked(slopes, name, np.float32, 1 + encoder.width, width)
            checked(own.extras, "features", np.float32, None, encoder.width)
        elif "features" in own.extras:
            raise ValueError("there are features but no encoding")
