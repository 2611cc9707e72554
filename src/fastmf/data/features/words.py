"""Free text as words."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import to_arrow, to_numpy

if TYPE_CHECKING:
    import pyarrow as pa


def words_in(lists: "pa.Array") -> "pa.Array":
    """Each list of texts as a list of words: runs of letters and digits, in lower case.

    Chinese has no spaces between its words, so each of its characters is one.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pc.utf8_lower(lists.flatten().fill_null(""))
    pieces = pc.split_pattern_regex(pc.replace_substring_regex(texts, r"\p{Han}", r" \0 "), r"[^\pL\pN\pM]+")
    is_word = to_numpy(pc.binary_length(pieces.flatten())) > 0
    rows = to_numpy(lists.value_parent_indices())[to_numpy(pieces.value_parent_indices())][is_word]
    offsets = np.searchsorted(rows, np.arange(len(lists) + 1))
    return pa.LargeListArray.from_arrays(to_arrow(offsets), pieces.flatten().filter(to_arrow(is_word)))


def is_free_text(lists: "pa.Array") -> bool:
    """Whether the texts mostly have several words, and recur too seldom to be categories."""
    import pyarrow.compute as pc

    texts = lists.flatten()
    texts = texts.filter(pc.not_equal(texts, ""))
    n_words = pc.sum(pc.count_substring_regex(texts, r"\p{Han}|\pL[\pL\pN\pM]*")).as_py() or 0
    return bool(n_words > 1.5 * len(texts) and len(texts.unique()) > len(texts) / 4)


def rarity(counts: NDArray[np.integer], n_rows: int) -> NDArray[np.float64]:
    """The inverse document frequency of terms that so many of the rows have."""
    return np.asarray(1 + np.log((1 + n_rows) / (1 + counts)))
