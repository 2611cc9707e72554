"""Thread counts for the kernels, and keeping BLAS's own threads out of their way."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar, cast

from fastmf._system.checks import check_integer
from fastmf._system.limits import usable_cpus

MAX_THREADS = 1024
PART_OPERATIONS, MAX_PARTS = 4e7, 64
ENTRY_WORK = 8  # Multiply-adds that take as long as moving or looking up one entry.

Function = TypeVar("Function", bound=Callable[..., Any])
_models_threads: ContextVar[int | None] = ContextVar("n_threads", default=None)


def thread_count(n_threads: int | None) -> int:
    """`n_threads` checked or, for None, those of the model at work, else the usable CPUs.

    OMP_NUM_THREADS limits the last.
    """
    if n_threads is None:
        n_threads = _models_threads.get()
    if n_threads is not None:
        return check_integer("n_threads", n_threads, 1, MAX_THREADS)
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cpus(), (requested.isdecimal() and int(requested)) or MAX_THREADS)


def on_models_threads(function: Function) -> Function:
    """The `n_threads` of the first argument, a model, become the default for all that the function calls."""

    @wraps(function)
    def limited(model: Any, *args: Any, **kwargs: Any) -> Any:
        before = _models_threads.set(getattr(model, "n_threads", None))
        try:
            return function(model, *args, **kwargs)
        finally:
            _models_threads.reset(before)

    return cast(Function, limited)


def useful_threads(work: float, n_threads: int | None = None) -> int:
    """Fewer threads for a job of so few multiply-adds that waking them would cost more."""
    worthwhile = int(work / 500_000)
    return 1 if worthwhile < 2 else min(worthwhile, n_threads or thread_count(None))


def parts_for(operations: float, most: int) -> int:
    """Into how many parts to cut a sum: a power of two that depends on the job alone, not on the threads."""
    wanted = int(min(operations / PART_OPERATIONS, most, MAX_PARTS))
    return 2 ** (max(1, wanted).bit_length() - 1)


@cache
def _blas_libraries(with_scipy: bool) -> Any:
    """The controller finds only what is loaded, so it looks again once SciPy's own BLAS is."""
    import numpy  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


_lock = threading.Lock()
_limits: list[int] = []  # of the blocks now running, in any thread
_callers_counts: dict[str, int] = {}  # by library, as they were before those blocks


def _apply_limits() -> None:
    for library in _blas_libraries("scipy.linalg.cython_blas" in sys.modules):
        count = library.num_threads
        if (wanted := min([_callers_counts.setdefault(library.filepath, count), *_limits])) != count:
            library.set_num_threads(wanted)
    if not _limits:
        _callers_counts.clear()


@contextmanager
def blas_limit(n_threads: int) -> Iterator[None]:
    """Hold BLAS to at most this many threads. The setting is process-wide, so the strictest holder decides.

    BLAS counts the machine's CPUs, not a container's, and its idle threads spin for long enough to halve the
    speed of ours.
    """
    try:
        with _lock:
            _limits.append(n_threads)
            _apply_limits()
        yield
    finally:
        with _lock:
            _limits.remove(n_threads)
            _apply_limits()
