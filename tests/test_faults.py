"""Inputs and situations in which libraries of this kind are known to fail, with every method."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import threadpoolctl
from numpy.testing import assert_array_equal

import fastmf
from tests.samples import planted

DATA = planted(40, 30)
DATA["rating"] = DATA["rating"].round()


def factors(method, data=DATA, n_threads=None):
    given = {} if method is fastmf.BayesianALS else {"regularization": 0.1}
    given |= {"alpha": 1, "confidence": "linear"} if method.IMPLICIT else {}
    return method(4, epochs=2, n_threads=n_threads, **given).fit(data).user_factors_


@pytest.mark.parametrize("kind", [fastmf.ALS, fastmf.SGD, fastmf.ImplicitALS])
def test_a_negative_penalty_is_named(kind):
    with pytest.raises(ValueError, match="regularization"):
        kind(regularization=-1).fit(DATA)


def test_rank_0_and_bad_numbers_are_named(method):
    with pytest.raises(ValueError, match="rank"):
        method(0).fit(DATA)
    for name, bad in [("rating", np.inf), ("weight", -1), ("weight", np.nan)]:
        column = np.where(np.isin(np.arange(len(DATA["user"])), [7, 9]), bad, 1)
        with pytest.raises(ValueError, match=rf"row 7\b.*{name}"):
            method().fit(DATA | {name: column})


def test_a_broken_matrix_is_refused_by_fit(method):
    for name, change in [("indices", 30), ("indices", -1), ("indptr", 10**6)]:
        matrix = sp.csr_array((DATA["rating"], (DATA["user"], DATA["item"])))
        getattr(matrix, name)[1] = change
        with pytest.raises(ValueError, match=" ind"):
            method().fit(matrix)


def test_any_layout_and_type_gives_the_same_model_and_is_left_unchanged(method, tmp_path):
    wanted, frame = factors(method), pd.DataFrame(DATA)
    for name, column in DATA.items():
        np.save(tmp_path / name, column)
    for data in [
        {name: np.load(tmp_path / f"{name}.npy", "r") for name in DATA},
        {name: np.repeat(column, 2)[::-2] for name, column in DATA.items()},
        frame.astype({"rating": "float16", "user": "uint8"}),
        frame.astype({"rating": "Float32", "user": "Int64", "item": "category"}),
    ]:
        assert_array_equal(factors(method, data), wanted)

    backwards = frame.sort_values(["user", "item"], ascending=[True, False])
    matrix = sp.csr_array((DATA["rating"], (DATA["user"], DATA["item"])))
    matrix.data, matrix.indices = backwards["rating"].to_numpy(), backwards["item"].to_numpy()
    matrix.indptr = matrix.indptr.astype(np.int64)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    assert_array_equal(factors(method, matrix), wanted)
    assert_array_equal(matrix.indices, DATA["item"][backwards.index])

    liked = DATA["rating"] > 12
    assert_array_equal(*(factors(method, DATA | {"rating": values}) for values in (liked, liked * 1.0)))


def test_ids_never_wrap_around_or_change_type(method):
    model = method(2, epochs=2).fit(DATA)
    before, past, far, last = model.predict([-1, 40, 2**32, 39], [0] * 4)
    assert before == past == far != last
    with pytest.raises(TypeError, match=r"text.*integer"):
        model.predict(["17"], [0])


LARGE = planted(1000, 500, 0.1)  # enough for the kernels to start threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_after_a_fit_gets_the_same_model(method):
    wanted = factors(method, LARGE, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(factors, (method, LARGE, 2)).get(timeout=60), wanted)


def test_threads_that_share_a_model_get_the_same_answers_and_leave_the_thread_settings(method):
    model = method(4, epochs=2).fit(DATA)
    before = threadpoolctl.threadpool_info()

    def work(_):
        grown = model.fold_in(DATA | {"user": DATA["user"] + 100})
        return grown.recommend(), model.recommend(), model.similar_items(), factors(method).tolist()

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(work, range(6))
    assert others == [first] * 5
    assert threadpoolctl.threadpool_info()[: len(before)] == before


PAST_THE_LIMITS = """
import resource
import fastmf, numpy as np, pytest, scipy.sparse as sp

resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for method in (fastmf.ALS, fastmf.SGD, fastmf.BayesianALS, fastmf.ImplicitALS):
    for rank, data, cause in [
        (2049, "never read.csv", "between 1 and 2048"),
        (2, sp.coo_array(([1.0], ([0], [0])), (2, 2**31)), "at most 2,147,483,647"),
        (2, sp.coo_array(([1.0], ([0], [0])), (2**31 - 1, 2)), "needs .* GB"),
        (2, np.broadcast_to(np.int8(1), (2**32, 3)), "fastmf prepare"),
        (2048, sp.eye(300_000), "rank 2048 .* needs .* GB"),
    ]:
        with pytest.raises(ValueError, match=cause):
            method(rank).fit(data)
with pytest.raises(ValueError, match="needs .* GB"):
    fastmf.BayesianALS().fit(sp.eye(10**7, 2))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_a_size_past_a_limit_is_refused_under_a_cap_on_memory_and_time():
    few_threads = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], env=few_threads, capture_output=True)
    assert child.returncode == 0, child.stderr.decode()
