"""Finding the distinct ids of a column that comes piece by piece."""

from collections.abc import Callable
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.ids import Numbering, mark, renumber
from fastmf._system.threads import ENTRY_WORK, useful_threads
from fastmf.data.arrays import Text
from fastmf.data.ids.arrays import IdArray, as_text, ascending_order, kernel_form, taken
from fastmf.data.ids.index import MAX_IDS, Ids


class Encoder:
    """Numbers ids piece by piece, for any thread. Integers become text once they meet an id that is none.

    Until a larger id comes, one from 0 to below `small` needs no hashing: it is its own provisional code.
    """

    def __init__(self, small: int = 0) -> None:
        self._present = np.zeros(min(small, MAX_IDS // 8), np.uint8)
        self._n_small = 0  # The provisional codes of hashed ids start here.
        self._numbering: Numbering | None = None
        self._dtype: np.dtype[np.integer] | None = np.dtype(np.int64)  # None for text.
        self._lock = Lock()

    @property
    def peak_bytes(self) -> int:
        """A bound on the memory that the hashed ids take while the table grows or they are sorted."""
        ids, data = self._numbering.distinct() if self._numbering else ((), ())
        return 128 * len(ids) + 2 * len(data)

    def _small(self) -> NDArray[np.int64]:
        return np.flatnonzero(self._present[: self._n_small].view(bool))

    def _distinct(self) -> IdArray:
        """In the order in which they were hashed, the small ones first."""
        if self._numbering is None:
            return self._small()
        ids, data = self._numbering.distinct()
        return Text(ids, data) if self._dtype is None else ids[:-1].view(self._dtype)

    def add(self, ids: IdArray) -> NDArray[np.int32]:
        """Provisional codes."""
        codes = np.empty(len(ids), np.int32)
        if len(ids) == 0:
            return codes
        with self._lock:
            if self._numbering is None and not isinstance(ids, Text):
                largest = int(ids.view(np.uint64).max())  # A negative id counts as huge.
                if largest < len(self._present):
                    self._n_small = max(self._n_small, largest + 1)
                    mark(ids.view(np.int64), self._present, codes)
                    return codes
            numbering = self._numbering_for(ids)
            numbering.add(*self._kernel_form(ids), codes)
            if self._n_small + numbering.size > MAX_IDS:
                raise ValueError(f"there are more than {MAX_IDS - self._n_small:,} distinct ids")
        return np.add(codes, self._n_small, out=codes) if self._n_small else codes

    def _kernel_form(self, ids: IdArray) -> tuple[NDArray[np.int64], NDArray[np.uint8] | None]:
        return kernel_form(as_text(ids) if self._dtype is None else ids)

    def _numbering_for(self, ids: IdArray) -> Numbering:
        """The table of the ids so far, made anew if their type cannot hold these."""
        known = self._distinct()
        if self._dtype is not None and (isinstance(ids, Text) or ids.dtype != self._dtype):
            if isinstance(ids, Text) or isinstance(known, Text) or min(ids.min(), known.min(initial=0)) < 0:
                self._numbering = self._dtype = None
            else:
                self._dtype = np.dtype(np.uint64)
        if self._numbering is None:
            self._numbering = Numbering()
            if len(known):
                self._numbering.add(*self._kernel_form(known), np.empty(len(known), np.int32))
        return self._numbering

    def finish(self, retyped: Callable[[Text], IdArray] | None = None) -> tuple[Ids, NDArray[np.int32]]:
        """The ids, and the final code for each provisional one. `retyped` may make integers of text ids."""
        distinct = self._distinct()
        numbers = np.arange(len(distinct), dtype=np.int32)
        if self._numbering is None:
            final = np.zeros(self._n_small, np.int32)
            final[self._small()] = numbers
            return Ids(distinct), final
        if retyped and isinstance(distinct, Text):
            distinct = retyped(distinct)
        order, small = ascending_order(distinct), self._small()
        final = np.zeros(self._n_small + len(order), np.int32)
        final[self._n_small :][order] = numbers
        final[small] = final[self._n_small :][: len(small)]
        return Ids(taken(distinct, order)), final


def renumbered(codes: NDArray[np.int32], ids: Ids, final: NDArray[np.int32]) -> Ids:
    """The `ids`, having made these provisional codes final in place."""
    if len(final) > len(ids) or (final[1:] < final[:-1]).any():
        renumber(codes, final, useful_threads(ENTRY_WORK * len(codes)))
    return ids
