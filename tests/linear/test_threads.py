from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  Loads SciPy's BLAS.
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from fastmf import LinearRegression, lstsq
from fastmf._system import limits
from fastmf.linear import minimum_norm
from tests.linear.oracle import with_condition
from tests.system.test_blas_limit import blas_counts


@pytest.fixture
def counts_while_solving(monkeypatch):
    """On a machine of 64 CPUs with a quota of 3."""
    seen, refine = set(), minimum_norm.refine
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(limits, "_cpu_quota", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(minimum_norm, "refine", lambda *a, **k: seen.update(blas_counts()) or refine(*a, **k))
    return seen


@pytest.mark.parametrize(("callers", "method", "used"), [(4, "qr", 3), (2, "qr", 2), (4, "auto", 1)])
def test_blas_keeps_to_a_cpu_quota_and_the_callers_setting_returns(
    counts_while_solving, callers, method, used
):
    A = np.random.default_rng(0).standard_normal((20_000, 20))
    with threadpool_limits(callers, "blas"):
        LinearRegression(method=method).fit(A, A[:, 0])
        with pytest.raises(ValueError, match="NaN"):
            lstsq(A * np.nan, A[:, 0], method=method)
        assert (counts_while_solving, blas_counts()) == ({used}, {callers})


def test_overlapping_calls_restore_the_callers_setting():
    A = np.random.default_rng(0).standard_normal((20_000, 20))
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        solutions = {result.solution.tobytes() for result in pool.map(lstsq, [A] * 12, [A[:, 0]] * 12)}
        assert (len(solutions), blas_counts()) == (1, {2})


@pytest.mark.parametrize("case", ["narrow", "ill-conditioned", "sparse", "iterative"])
def test_the_bits_are_the_same_on_any_number_of_threads(monkeypatch, case):
    rng = np.random.default_rng(0)
    A = (
        with_condition(rng, 8000, 140, 1e9)
        if case == "ill-conditioned"
        else rng.standard_normal((40_000, 30))
    )
    A = sparse.csr_array(A * (A > 0.5)) if case in ("sparse", "iterative") else A
    b, solutions = rng.standard_normal(A.shape[0]), []
    for n_threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", n_threads)
        solutions.append(lstsq(A, b, method="cg" if case == "iterative" else "auto").solution)
    assert_array_equal(*solutions)
