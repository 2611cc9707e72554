"""Room for new users or items. Codes follow the order of the ids, so new ones go between the old."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Codes

Scalar = TypeVar("Scalar", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Growth:
    """There were `n_old` rows, and a new one goes before each of the ascending old codes `before`."""

    n_old: int
    before: Codes

    @property
    def n_new(self) -> int:
        return len(self.before)

    def spread(self, per_row: NDArray[Scalar]) -> NDArray[Scalar]:
        """A copy with zeros for the new rows."""
        return np.insert(per_row, self.before, 0, axis=0)

    def offsets(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """Those of compressed rows, with the new rows empty."""
        return np.insert(offsets, self.before, offsets[self.before])

    def renumbered(self, codes: Codes) -> Codes:
        """Old codes as new ones; `codes` itself where none changes."""
        if self.n_new == 0 or self.before[0] == self.n_old:
            return codes
        new_codes = np.arange(self.n_old, dtype=np.int32)
        new_codes += np.searchsorted(self.before, new_codes, "right").astype(np.int32)
        return new_codes[codes]
