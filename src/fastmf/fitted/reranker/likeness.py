"""Links to each item from the items whose words and attributes are most like its own.

They need no event of the item that they lead to, so they reach new items. With s the cosine of two items'
TF-IDF vectors, a link weighs s² / (SHRINKAGE + Σ s² over the target's sources). The sum over a user's items
is then about the share of the target's look-alikes that the user has.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastmf.backends.dense import Codes, Floats
from fastmf.data.features.codings import with_unit_rows
from fastmf.data.features.words import rarity
from fastmf.data.matrix import Rows, offsets_of, row_ranges
from fastmf.fitted.growth import Growth
from fastmf.fitted.links import Links
from fastmf.fitted.records import require_rows
from fastmf.fitted.seen import Seen

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SOURCES = 48  # of each item
SHRINKAGE = 0.3
# These bound an item's cost, in the fit and in a list, whatever the size of the catalog.
TERMS = 32  # of an item: the rarest
HOLDERS = 512  # of a term, as sources: the most popular
TARGETS = 512  # of a source


@dataclass(frozen=True, eq=False)
class Likeness:
    terms: Seen  # of each item
    links: Links

    @classmethod
    def blank(cls, n_items: int) -> "Likeness":
        offsets, nothing = np.zeros(n_items + 1, np.int64), np.empty(0, np.int32)
        return cls(Seen(offsets, nothing), Links(offsets, nothing, np.empty(0, np.float32)))

    def grown(self, growth: Growth) -> "Likeness":
        return Likeness(Seen(growth.offsets(self.terms.offsets), self.terms.items), self.links.grown(growth))

    def with_terms(self, items: Codes, terms: Seen, popularity: Floats) -> "Likeness":
        """With row r of `terms` for items[r], and all the links found anew."""
        owners = self.terms.users
        stays = ~np.isin(owners, items)
        all_owners = np.concatenate([owners[stays], items[terms.users]])
        all_terms = np.concatenate([self.terms.items[stays], terms.items])
        merged = Seen.of_pairs(all_owners, all_terms, len(popularity))
        return Likeness(merged, _links(_tf_idf(merged), popularity))

    def mean_over_sources(self, values: Floats) -> Floats:
        """For each item, shrunk towards 0 as its links are."""
        weighted = self.links.weights * values[self.links.sources]
        return np.bincount(self.links.targets, weighted, len(values)).astype(np.float32)

    def check(self, n_items: int) -> None:
        require_rows(self.terms.offsets, self.terms.items, (n_items, 2**31))
        self.links.check(n_items)


def _tf_idf(terms: Seen) -> "csr_array":
    import scipy.sparse

    _, columns, counts = np.unique(terms.items, return_inverse=True, return_counts=True)
    weights = rarity(counts, len(terms.counts)).astype(np.float32)[columns]
    shape = len(terms.counts), len(counts)
    matrix = scipy.sparse.csr_array((weights, columns, terms.offsets.copy()), shape)
    return _largest(with_unit_rows(matrix), TERMS)


def _links(vectors: "csr_array", popularity: Floats) -> Links:
    import scipy.sparse

    # The sources are numbered from the most popular on, which also settles ties.
    sources = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
    holders = vectors[sources].T.tocsr()
    holders.sort_indices()
    places = np.arange(holders.nnz) - holders.indptr[:-1].repeat(np.diff(holders.indptr))
    holders.data[places >= HOLDERS] = 0
    holders.eliminate_zeros()

    work = offsets_of(np.diff(holders.indptr)[vectors.indices])[vectors.indptr]
    parts = []
    for start, stop in row_ranges(work, 1 << 22):
        cosines = vectors[start:stop] @ holders
        targets = np.arange(start, stop).repeat(np.diff(cosines.indptr))
        cosines.data[sources[cosines.indices] == targets] = 0
        cosines.data *= 1 - np.float32(1e-3) * cosines.indices / len(sources)
        parts.append(_largest(cosines, SOURCES))
    by_target = scipy.sparse.vstack(parts, "csr").power(2)
    by_target.data /= (SHRINKAGE + by_target.sum(axis=1)).repeat(np.diff(by_target.indptr))
    entries = by_target.data, sources[by_target.indices], by_target.indptr
    by_source = _largest(scipy.sparse.csr_array(entries, 2 * popularity.shape).T.tocsr(), TARGETS)
    return Links(by_source.indptr.astype(np.int64), by_source.indices.astype(np.int32), by_source.data)


def _largest(matrix: "csr_array", n: int) -> "csr_array":
    """Each row's `n` largest entries. The matrix is used up."""
    offsets, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    rows = Rows(offsets, indices, matrix.data, None, matrix.shape[1])
    kept = Links.of_largest(rows, n)
    return type(matrix)((kept.weights, kept.targets, kept.offsets), matrix.shape)
