import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmf.models.imputation.full_covariance import FullAnalysis, FullGaussian


@pytest.mark.parametrize("n_columns", [1, 8, 21])
def test_gaps_get_the_conditional_mean_and_covariance_however_many_they_are(isa, n_columns):
    rng = np.random.default_rng(0)
    mean, root = rng.normal(size=n_columns), rng.normal(size=(n_columns, 2 * n_columns))
    covariance, table = root @ root.T, rng.normal(size=(300, n_columns))
    table[rng.random(table.shape) < np.linspace(0, 1, 300)[:, None]] = np.nan
    means, uncertainty = [], np.zeros_like(covariance)
    for row, gaps in zip(table, np.isnan(table), strict=True):
        slopes = np.linalg.solve(covariance[~gaps][:, ~gaps], covariance[~gaps][:, gaps]).T
        means.extend(mean[gaps] + slopes @ (row - mean)[~gaps])
        uncertainty[np.ix_(gaps, gaps)] += covariance[gaps][:, gaps] - slopes @ covariance[~gaps][:, gaps]

    analysis = FullAnalysis(n_columns, 2)
    analysis.model = FullGaussian(mean, np.array([np.linalg.inv(covariance), covariance]))
    analysis.begin(np.isnan(table))
    assert_allclose(analysis.expect(table), means, atol=1e-12)
    assert_allclose(analysis.uncertainty, uncertainty, atol=1e-9)
