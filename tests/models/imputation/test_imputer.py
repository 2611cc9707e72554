import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from fastmf import LowRankImputer
from fastmf.models.imputation.factor_analysis import Gaussian

NAN = np.nan
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table, "batch": pa.record_batch}


def low_rank(n_rows=300, n_columns=12, rank=3, noise=0.1):
    rng = np.random.default_rng(7)
    signal = (
        rng.standard_normal((n_rows, rank)) @ rng.standard_normal((rank, n_columns)) / max(rank, 1) ** 0.5
    )
    return signal + noise * rng.standard_normal(signal.shape)


def hide(table, share=0.2):
    return np.where(np.random.default_rng(0).random(table.shape) < share, NAN, table)


def error(filled, table, gappy):
    return np.sqrt(np.mean((filled - table)[np.isnan(gappy)] ** 2))


def fill(X, **parameters):
    return LowRankImputer(**parameters).fit_transform(X)


def test_a_gap_gets_the_gaussian_conditional_mean():
    rng = np.random.default_rng(0)
    model = Gaussian(rng.normal(size=9), rng.normal(size=(9, 4)), rng.uniform(0.01, 1, 9))
    covariance, table, wanted = (
        model.loadings @ model.loadings.T + np.diag(model.noise),
        hide(low_rank(30, 9)),
        [],
    )
    for row in table:
        gaps = np.isnan(row)
        weights = np.linalg.solve(covariance[~gaps][:, ~gaps], (row - model.mean)[~gaps])
        wanted.extend(model.mean[gaps] + covariance[gaps][:, ~gaps] @ weights)
    assert_allclose(model.expected(table, 2), wanted, atol=1e-4)
    assert_allclose(model.unexplained(), 1 / np.linalg.inv(covariance).diagonal())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["wine", "diabetes", "breast_cancer"])
def test_real_tables_are_filled_better_than_by_iterative_imputer(name):
    table = getattr(datasets, f"load_{name}")().data
    gappy = hide(table)
    ours, theirs = fill(gappy), IterativeImputer().fit_transform(gappy)
    assert error(ours / table.std(0), table / table.std(0), gappy) < error(
        theirs / table.std(0), table / table.std(0), gappy
    )


@pytest.mark.parametrize(
    ("shape", "rank", "noise", "most"),
    [
        ((7000, 12), 3, 0.1, 0.14),
        ((60, 1500), 3, 0.3, 0.34),
        ((200, 30), 3, 0, 0.005),
        ((100, 60), 0, 1, 1.1),
        ((15, 6), 1, 0.1, 0.3),
    ],
    ids=["tall", "wide", "exact", "only noise", "small"],
)
def test_the_error_is_near_the_noise(shape, rank, noise, most):
    table = low_rank(*shape, rank, noise)
    assert error(fill(gappy := hide(table), clip=False), table, gappy) < most


def test_rank_is_an_upper_limit():
    table = low_rank()
    imputers = [LowRankImputer(rank).fit(hide(table)) for rank in (1, 3, 500)]
    errors = [error(imputer.transform(hide(table)), table, hide(table)) for imputer in imputers]
    assert [imputer.rank_ for imputer in imputers] == [1, 3, 11]
    assert errors[0] > 0.4
    assert max(errors[1:]) < 0.15


@pytest.mark.parametrize("share", [0, 0.2])
def test_new_rows_are_filled_each_by_itself(share):
    table = low_rank()
    imputer, new = LowRankImputer().fit(hide(table[:200], share)), hide(table[200:])
    filled = imputer.transform(new)
    assert error(filled, table[200:], new) < 0.16
    assert_allclose(imputer.transform(new[5:6]), filled[5:6], atol=1e-9)
    assert imputer.transform(new[:0]).shape == (0, 12)


def test_a_column_that_is_mostly_missing_is_learned_from_its_known_cells():
    table = low_rank(1000, 5, 0, 1)
    table[:, 0] = table[:, 1] + table[:, 2] + 0.1 * table[:, 0]
    gappy = table.copy()
    gappy[100:, 0] = NAN
    assert error(fill(gappy, clip=False), table, gappy) < 0.13


def test_units_do_not_matter():
    gappy, units = hide(low_rank()), 10.0 ** np.linspace(-250, 250, 12)
    assert_allclose(fill((gappy - 1e6) * units) / units + 1e6, fill(gappy), atol=1e-4)


@pytest.mark.parametrize("rank", [5, 128])
def test_the_result_is_the_same_on_any_threads_and_after_pickling(rank):
    gappy = hide(low_rank(500, 40))
    imputer = pickle.loads(pickle.dumps(LowRankImputer(rank, n_threads=3).fit(gappy)))
    assert_array_equal(imputer.transform(gappy), fill(gappy, rank=rank, n_threads=1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_known_cells_keep_their_bits_and_the_input_is_not_changed(dtype):
    gappy = hide(low_rank()).astype(dtype)[::2, ::-1]
    gappy[0, 0] = -0.0
    gappy.flags.writeable, known = False, ~np.isnan(gappy)
    filled = fill(gappy)
    assert filled[known].tobytes() == gappy[known].tobytes()
    assert np.isfinite(filled).all()


def test_lists_and_masked_arrays_keep_large_integers():
    large = [[2**60 + 1, 1], [2**60 + 3, None], [5, 3]]
    for X in (large, np.ma.masked_equal([[2**60 + 1, 1], [2**60 + 3, -1], [5, 3]], -1)):
        assert fill(X)[:, 0].tolist() == [2**60 + 1, 2**60 + 3, 5]
        assert 1 <= fill(X)[1, 1] <= 3
    assert fill([[1, 2], [2, None], [3, 6]]).dtype == np.float64
    assert fill(np.arange(6).reshape(3, 2)).dtype == int


def test_empty_rows_get_the_means_and_constant_columns_their_constant():
    gappy = hide(np.c_[low_rank(), np.full(300, 0.1)])
    gappy[3] = NAN
    filled = fill(gappy)
    assert_allclose(filled[3], filled.mean(axis=0), atol=0.01)
    assert (filled[:, -1] == 0.1).all()


def test_an_empty_column_is_named_and_filled_with_zero():
    with pytest.warns(UserWarning, match="'b'.* no known cell"):
        assert fill(pd.DataFrame({"a": [1.0, 2.0], "b": [None, None]}))["b"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("X", "wanted"),
    [
        ([[1.0], [NAN], [3]], [[1], [2], [3]]),
        ([[1, NAN], [NAN, 2]], [[1, 2], [1, 2]]),
        ([[4.0, 5]], [[4, 5]]),
    ],
)
def test_tiny_tables_get_their_means(X, wanted):
    assert_allclose(fill(X), wanted)


@pytest.mark.parametrize("rank", [2, 128])
def test_a_flag_and_a_percentage_stay_inside_their_ranges(rank):
    table = low_rank(rank=1)
    table[:, 0], table[:, 1] = table[:, 0] > 0, (50 + 40 * table[:, 1] / table[:, 1].std()).clip(0, 100)
    filled, free = (fill(hide(table), rank=rank, clip=clip)[:, :2] for clip in (True, False))
    assert (filled.min(axis=0).tolist(), filled.max(axis=0).tolist()) == ([0, 0], [1, 100])
    assert (free.max(axis=0) > [1, 100]).all()


@pytest.mark.parametrize(("clip", "wanted"), [(True, [0, 29]), (False, [-9, 60])])
def test_new_rows_keep_to_the_range_of_the_fit_unless_asked_otherwise(clip, wanted):
    imputer = LowRankImputer(clip=clip).fit([[n, n] for n in range(30)])
    assert_allclose(imputer.transform([[-9, NAN], [60, NAN]])[:, 1], wanted, atol=0.5)
    assert np.isfinite(imputer.transform([[1e200, NAN]])).all()


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_frames_come_back_as_they_came(make):
    gappy = hide(low_rank(n_columns=4))
    frame = make(dict(zip("abcd", gappy.T, strict=True)))
    imputer = LowRankImputer()
    filled = imputer.fit_transform(frame)
    assert type(filled) is type(frame)
    assert imputer.get_feature_names_out().tolist() == list("abcd")
    assert_allclose(np.column_stack([filled[name] for name in "abcd"]), fill(gappy), atol=1e-5)
    assert np.isnan(np.asarray(frame["a"])).any()


TYPED = pa.table({
    "large": pa.array([2**62 + 1, None, 2**62 + 3, 7], pa.int64()),
    "whole": pa.array([2**64 - 1, 1, 2, 3], pa.uint64()),
    "small": pa.array([1, 2, None, 4], pa.int8()),
    "flag": [True, None, False, True],
    "single": pa.array([0.1, NAN, None, 0.4], pa.float32()),
    "price": [Decimal("1.10"), Decimal("2.20"), None, Decimal("9.99")],
})  # fmt: skip


@pytest.mark.parametrize(
    "frame",
    [TYPED, pl.from_arrow(TYPED), TYPED.to_pandas(types_mapper=pd.ArrowDtype)],
    ids=["arrow", "polars", "pandas"],
)
def test_columns_keep_their_known_cells_and_if_need_be_their_types(frame):
    filled = pa.table(fill(frame))
    kinds = [pa.int64(), pa.uint64(), pa.float64(), pa.float64(), pa.float32(), TYPED["price"].type]
    assert filled.schema.types == kinds
    for name, cells in TYPED.to_pydict().items():
        for before, after in zip(cells, filled[name].to_pylist(), strict=True):
            assert after == before if before == before and before is not None else np.isfinite(float(after))


def test_pandas_keeps_its_index_labels_and_nullable_types():
    frame = pd.DataFrame({0: pd.array([2**62 + 1, None, 5], "Int64"), 1: pd.array([1.5, 2, None], "Float32")})
    frame = (
        frame.assign(whole=[1, 2, 3])
        .set_axis(pd.Index(["x", "x", "y"], name="who"))
        .rename_axis(columns="what")
    )
    before, filled = frame.copy(), fill(frame)
    pd.testing.assert_frame_equal(filled.mask(frame.isna().to_numpy()), before, check_exact=True)
    assert not filled.isna().any(axis=None)
    filled.iloc[0] = 0
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("columns", "message"),
    [("bac", "column 0 is 'b', but was 'a'"), ("ab", "column 2 is absent"), ("abcd", "'d', but was absent")],
)
def test_other_columns_than_the_fits_are_refused(columns, message):
    frame = pd.DataFrame(hide(low_rank(n_columns=4)), columns=list("abcd"))
    imputer = LowRankImputer().fit(frame[list("abc")])
    with pytest.raises(ValueError, match=message):
        imputer.transform(frame[list(columns)])
    with pytest.raises(ValueError, match="4 features, but LowRankImputer is expecting 3"):
        imputer.transform(frame.to_numpy())
    assert imputer.fit(frame.to_numpy()).get_feature_names_out().tolist() == ["x0", "x1", "x2", "x3"]


@pytest.mark.parametrize(
    ("X", "kind", "message"),
    [
        ([[1, 2], [3, np.inf]], ValueError, "infinite in row 1, column 1"),
        (pl.DataFrame({"a": [1, -np.inf]}, strict=False), ValueError, "infinite in row 1, column 'a'"),
        (pd.DataFrame({"a": [1, 2], "name": ["x", "y"]}), TypeError, "column 'name' must hold numbers"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), TypeError, "column 'day' must hold numbers"),
        ([[1, "x"]], TypeError, "real numbers"),
        ([1, NAN], ValueError, "rows and columns"),
        ([[NAN, NAN]], ValueError, "no known cell"),
        (np.empty((0, 3)), ValueError, "no known cell"),
        (scipy.sparse.eye(3), TypeError, "dense"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, kind, message):
    with pytest.raises(kind, match=message):
        fill(X)


def test_bad_parameters_and_use_before_fit_are_refused():
    with pytest.raises(ValueError, match="rank"):
        fill([[1.0]], rank=0)
    with pytest.raises(ValueError, match="not fitted"):
        LowRankImputer().transform([[1.0]])
