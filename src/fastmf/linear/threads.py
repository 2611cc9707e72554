"""Sharing a pass over the rows among threads, and keeping BLAS's own threads out of the way."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, reduce
from typing import Any

import numpy as np

from fastmf._system.threads import serial_blas, thread_count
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

    with serial_blas():
        if parts == 1:
            return of_part(0)
        with ThreadPoolExecutor(thread_count(None)) as pool:
            return reduce(lambda total, term: np.add(total, term, out=total), pool.map(of_part, range(parts)))


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  The controller finds only libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


_lock = threading.Lock()
_holders = 0
_lowered: dict[Any, int] = {}


@contextmanager
def blas_threads(wanted: bool) -> Iterator[None]:
    """Hold NumPy's and SciPy's BLAS to one thread or, if threads are `wanted`, to the usable CPUs.

    BLAS counts the machine's CPUs, not a container's, and its idle threads spin for long enough to halve
    the speed of ours. The limit is process-wide, so the last holder lifts it.
    """
    with nullcontext() if wanted else serial_blas(), _at_most(thread_count(None) if wanted else 1):
        yield


@contextmanager
def _at_most(n_threads: int) -> Iterator[None]:
    global _holders
    with _lock:
        for library in _libraries():
            if (count := library.num_threads) > n_threads:
                _lowered.setdefault(library, count)
                library.set_num_threads(n_threads)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            while _holders == 0 and _lowered:
                library, count = _lowered.popitem()
                library.set_num_threads(count)
