"""Users' and items' attributes, read and encoded for a fit or for a fitted model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmf._system.limits import require_memory
from fastmf.backends.base import ROLES, Backend
from fastmf.backends.dense import Floats, Mask, padded_width, slices, zeros
from fastmf.data.features.encoding import FeatureEncoder
from fastmf.data.features.table import FeatureTable, read_features
from fastmf.data.features.terms import terms_in
from fastmf.data.ids.index import Ids
from fastmf.fitted.arguments import Features
from fastmf.fitted.catalog import Catalog
from fastmf.fitted.scorer import FeatureRows
from fastmf.fitted.seen import Seen


@dataclass(frozen=True, eq=False)
class SideFeatures:
    """The encoded features of some users or items, a row for each of `ids`."""

    encoder: FeatureEncoder
    ids: Ids
    values: Floats
    table: FeatureTable

    @cached_property
    def terms(self) -> Seen:
        return Seen.of_pairs(*terms_in(self.table, self.encoder), len(self.ids))

    def rows_among(self, known: Ids, wanted: Mask | None = None) -> FeatureRows:
        """Of those ids that are `known`, and among those `wanted`."""
        codes = known.locate(self.ids, "described")
        if wanted is not None:
            codes[~wanted[codes]] = -1
        rows = np.flatnonzero(codes >= 0).astype(np.int32)
        values = self.values if len(rows) == len(codes) else self.values[rows]
        return FeatureRows(codes[rows], values, lambda: self.terms.of(rows))

    @classmethod
    def for_fit(cls, source: Features | None, side: int, backend: Backend) -> "SideFeatures | None":
        """The encoding is learned from the rows with entries: only they can tell what a feature means."""
        if source is None:
            return None
        role, known = ROLES[side], backend.ids[side]
        table = read_features(source, role, known)
        codes = known.locate(table.ids, role)
        with_entries = np.flatnonzero((codes >= 0) & (backend.counts[side][codes] > 0))
        if len(with_entries) == 0:
            raise ValueError(
                f"{role}_features: none of its ids ({_first_few(table.ids)}) "
                f"has an entry in the data ({_first_few(known)})"
            )
        encoder = FeatureEncoder.of(table, with_entries)
        require_memory(8 * (len(known) + len(table.ids)) * encoder.width, f"encoding {role}_features")
        return cls(encoder, table.ids, encoder.encode(table), table)

    @classmethod
    def for_model(cls, source: Features | None, side: int, catalog: Catalog) -> "SideFeatures | None":
        """Encoded as in the fit."""
        if source is None:
            return None
        role, roster = ROLES[side], catalog.sides[side]
        if roster.encoder is None:
            raise ValueError(f"this model was fitted without {role}_features, so it cannot use any")
        table = read_features(source, role, roster.ids, roster.encoder.tag_columns)
        return cls(roster.encoder, table.ids, roster.encoder.encode(table), table)

    def beside(self, others: Floats, side: int, backend: Backend) -> Floats:
        """`others`, then these features, for each row of a fit. Rows without entries get zeros."""
        first, width = others.shape[1], self.encoder.width
        out = zeros(len(others), padded_width(max(first + width, 1)))
        out[:, :first] = others
        codes = self.ids.locate(backend.ids[side], ROLES[side])
        rows = np.flatnonzero((codes >= 0) & (backend.counts[side] > 0))
        for run in slices(len(rows), 4096):
            out[rows[run], first : first + width] = self.values[codes[rows[run]]]
        return out

    def groups(self, first: int) -> list[slice]:
        return [slice(first + start, first + stop) for start, stop in self.encoder.spans]


BothFeatures = tuple[SideFeatures | None, SideFeatures | None]


def _first_few(ids: Ids) -> str:
    first = ids.take(range(min(3, len(ids)))).to_pylist()
    return ", ".join([*map(repr, first), "..."])
