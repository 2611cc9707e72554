import scipy.linalg  # noqa: F401  Loads SciPy's BLAS.
from threadpoolctl import threadpool_info, threadpool_limits

from fastmf._system.threads import blas_limit


def blas_counts():
    """Another test may have loaded faiss's own BLAS, which fastmf never calls."""
    libraries = [library for library in threadpool_info() if "faiss" not in library["filepath"]]
    return {library["num_threads"] for library in libraries if library["user_api"] == "blas"}


def test_the_strictest_limit_holds_and_limits_may_end_in_any_order():
    with threadpool_limits(4, "blas"):
        loose, strict, seen = blas_limit(3), blas_limit(1), []
        for step in (loose.__enter__, strict.__enter__):
            step()
            seen.append(blas_counts())
        for block in (loose, strict):
            block.__exit__(None, None, None)
            seen.append(blas_counts())
    assert seen == [{3}, {1}, {1}, {4}]
