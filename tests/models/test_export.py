import faiss
import numpy as np
import pyarrow.parquet as pq
import pytest

import fastmf
from bench import datasets

RATINGS = datasets.Ratings(*datasets.SOURCES["tiny"]())


@pytest.mark.parametrize(
    ("method", "parameters", "shift"),
    [
        ("BayesianALS", {}, 0),
        ("ALS", {}, 1e6),
        ("ALS", {"biases": False}, 0),
        ("ImplicitALS", {"regularization": 3}, 0),
    ],
)
def test_an_inner_product_index_ranks_as_recommend_does(tmp_path, method, parameters, shift):
    matrix = RATINGS._replace(value=RATINGS.value + shift).matrix((610, 310))  # The last rows are empty.
    model = getattr(fastmf, method)(rank=6, **parameters).fit(matrix)
    fastmf.export(model, tmp_path / "vectors")
    users, items = (pq.read_table(tmp_path / "vectors" / name) for name in ("users.parquet", "items.parquet"))
    queries, targets = (np.array(table["vector"].to_pylist(), np.float32) for table in (users, items))
    products, found = faiss.knn(queries, targets, 5, faiss.METRIC_INNER_PRODUCT)

    wanted = model.recommend(users["user"], n=5, exclude_seen=False)
    assert (len(users), len(items)) == (610, 300)
    assert np.mean(items["item"].to_numpy()[found].ravel() == wanted["item"].to_numpy()) > 0.998  # Near ties.
    scores = products + users["offset"].to_numpy()[:, None]
    np.testing.assert_allclose(scores.ravel(), wanted["score"], rtol=0, atol=1e-4)


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        fastmf.export(fastmf.ALS())
