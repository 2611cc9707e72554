"""Features as sets of terms, by which two items can be compared: words, tags, and ranges of a number.

A term is a hash. So there is no vocabulary, and a word that first comes after the fit counts like any other.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from fastmf.data.arrays import to_arrow, to_numpy
from fastmf.data.features.codings import Coding, Ramps, SparseColumns, Words
from fastmf.data.features.encoding import FeatureEncoder
from fastmf.data.features.table import FeatureTable
from fastmf.data.features.words import words_in

if TYPE_CHECKING:
    import pyarrow as pa

Codes = NDArray[np.int32]


def terms_in(table: FeatureTable, encoder: FeatureEncoder) -> tuple[Codes, Codes]:
    """Pairs of an id's code and a term, perhaps repeated."""
    # Many numbers together are an embedding, whose ranges would drown the words.
    codings = [
        coding
        for group in encoder.groups
        for coding in group.codings
        if len(group.codings) == 1 or not isinstance(coding, Ramps)
    ]
    all_codes, all_terms = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    for coding in codings:
        codes, labels = _labels(coding, table)
        distinct = labels.dictionary_encode()
        spelled = [f"{coding.name}\n{label}".encode() for label in distinct.dictionary.to_pylist()]
        hashes = np.array([xxh3_64_intdigest(label) >> 33 for label in spelled], np.int32)
        all_codes.append(codes.astype(np.int32))
        all_terms.append(hashes[to_numpy(distinct.indices)])
    return np.concatenate(all_codes), np.concatenate(all_terms)


def _labels(coding: Coding, table: FeatureTable) -> tuple[NDArray[np.integer], "pa.Array"]:
    import pyarrow.compute as pc

    column = table.columns[coding.name]
    if isinstance(coding, Ramps):
        numbers = column[table.rows]
        codes = np.flatnonzero(~np.isnan(numbers))
        return codes, to_arrow(np.searchsorted(coding.knots, numbers[codes]))
    if isinstance(coding, SparseColumns):
        codes, columns = coding(column, table.rows).nonzero()
        return codes, to_arrow(columns)
    lists = column.take(to_arrow(table.rows))
    if isinstance(coding, Words):
        lists = words_in(lists)
    is_label = pc.not_equal(lists.flatten(), "")
    return to_numpy(lists.value_parent_indices().filter(is_label)), lists.flatten().filter(is_label)
