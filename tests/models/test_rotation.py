import numpy as np
import pytest

from fastmf.models.rotation import balancing


@pytest.mark.parametrize(("n_users", "n_items"), [(300, 200), (5, 200), (300, 5), (1, 1)])
@pytest.mark.parametrize("weakest", [1, 1e-3, 0])
def test_balancing_keeps_the_product_and_finds_its_singular_values(n_users, n_items, weakest):
    rng = np.random.default_rng(0)
    users, items = (rng.normal(size=(n, 12)) * np.linspace(1, weakest, 12) for n in (n_users, n_items))
    left, right, strengths = balancing(users.T @ users, items.T @ items)
    np.testing.assert_allclose(users @ left @ (items @ right).T, users @ items.T, atol=1e-8)
    expected = np.linalg.svd(users @ items.T, compute_uv=False)[:12]
    np.testing.assert_allclose(strengths[: len(expected)], expected, atol=1e-3 * expected[0])
    for rotated in (users @ left, items @ right):
        np.testing.assert_allclose(rotated.T @ rotated, np.diag(strengths), atol=2e-2 * expected[0])
