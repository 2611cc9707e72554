"""Sharing a pass over the rows among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from fastmf._system.threads import blas_limit, thread_count
from fastmf.linear.inputs import Array

PART_OPERATIONS, MAX_PARTS = 4e7, 64


def parts_for(operations: float, most: int) -> int:
    """A power of two that depends on the problem alone, for the same sums on any number of threads."""
    return 1 << int(max(1, min(operations / PART_OPERATIONS, most, MAX_PARTS))).bit_length() - 1


def summed(share: Callable[[slice], Array], height: int, parts: int) -> Array:
    """The sum of `share` over equal parts of the rows.

    `share` multiplies by NumPy's BLAS, which lets go of the GIL. One such product on each thread is up to
    twice as quick as leaving the threads to BLAS.
    """

    def of_part(part: int) -> Array:
        with np.errstate(all="ignore"):
            return share(slice(height * part // parts, height * (part + 1) // parts))

    with blas_limit(1):
        if parts == 1:
            return of_part(0)
        with ThreadPoolExecutor(thread_count(None)) as pool:
            return reduce(lambda total, term: np.add(total, term, out=total), pool.map(of_part, range(parts)))
