"""Thread counts for the kernels, and keeping BLAS's own threads out of their way."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from fastmf._system.checks import check_integer
from fastmf._system.limits import usable_cpus

MAX_THREADS = 1024
ENTRY_WORK = 8  # Multiply-adds that take as long as moving or looking up one entry.


def thread_count(n_threads: int | None) -> int:
    """`n_threads` checked or, for None, the usable CPUs, at most OMP_NUM_THREADS."""
    if n_threads is not None:
        return check_integer("n_threads", n_threads, 1, MAX_THREADS)
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cpus(), (requested.isdecimal() and int(requested)) or MAX_THREADS)


def useful_threads(work: float, n_threads: int | None = None) -> int:
    """Fewer threads for a job of so few multiply-adds that waking them would cost more."""
    worthwhile = int(work / 500_000)
    return 1 if worthwhile < 2 else min(worthwhile, n_threads or thread_count(None))


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  The controller finds only libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_lock = threading.Lock()
_holders = 0
_limit: Any = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold NumPy's BLAS to one thread. The limit is process-wide, so the last holder lifts it."""
    global _holders, _limit
    with _lock:
        if _holders == 0:
            _limit = _blas().limit(limits=1)
            with _blas().limit():  # Leaving a block lets another thread change the limit, as the last may.
                pass
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                with _limit:  # Leaving it restores the earlier limit.
                    pass
