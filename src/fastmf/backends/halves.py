"""A half-precision copy of one side's vectors, for the row solver to gather from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.float32 import simd
from fastmf._system.threads import useful_threads
from fastmf.backends.dense import LINE, Floats, zeros

# A half keeps 11 bits from 2⁻¹⁴ to 2¹⁶. A column's largest number must land in the top of that range.
LOWEST_PEAK, HIGHEST_PEAK = 2.0**2, 2.0**15
TYPICAL = 2.0**5


class Halves(NamedTuple):
    """vectors ≈ the halves in `data` × `units`, which are powers of two, one for each column."""

    data: NDArray[np.uint8]
    units: Floats

    @classmethod
    def of(cls, vectors: Floats, typical: Floats, n_threads: int) -> "Halves":
        """`typical` is a guess at each column's magnitude. A bad one costs a second pass."""
        n_bytes = vectors.size * simd.HALF_BYTES
        memory = np.empty(n_bytes + 4 * LINE, np.uint8)
        start = -memory.ctypes.data % (4 * LINE)
        data = memory[start : start + n_bytes]
        n_threads = useful_threads(8 * vectors.size, n_threads)
        by_thread = zeros(n_threads, vectors.shape[1] + 4 * LINE)  # apart, since they are written often

        units = _power_of_two(typical / TYPICAL)
        simd.halve(vectors, np.reciprocal(units), data, by_thread, n_threads)
        largest = by_thread.max(axis=0)[: len(units)]
        in_range = (LOWEST_PEAK * units <= largest) & (largest <= HIGHEST_PEAK * units)
        if not (in_range | (largest == 0)).all():
            units = _power_of_two(largest / HIGHEST_PEAK)
            simd.halve(vectors, np.reciprocal(units), data, by_thread, n_threads)
        return cls(data, units)


def _power_of_two(at_least: Floats) -> Floats:
    """Never so small that products with it would be denormal floats, which are slow."""
    exponents = np.frexp(at_least)[1].clip(min=-60)
    return np.ldexp(np.float32(1), exponents)
