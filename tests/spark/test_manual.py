import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmf
from tests.pages import SPARK_PAGE, run_samples


@pytest.mark.essential
def test_the_samples_of_the_spark_page_run(spark, folder, monkeypatch):
    monkeypatch.chdir(folder)
    rows = [(user, item, user * item % 5) for user in range(20) for item in range(user, user + 8)]
    users, items, values = zip(*rows, strict=True)
    columns = {"customer": users, "sku": items, "stars": values, "rated_at": range(len(rows))}
    pq.write_table(pa.table(columns), "ratings.parquet")
    names = run_samples(SPARK_PAGE)
    assert list(names["entries"].columns.values()) == list(columns)
    assert "prediction" in pq.read_table("predictions").column_names
    lists = pq.read_table("recommendations").sort_by([("user", "ascending"), ("rank", "ascending")])
    assert lists["item"] == fastmf.load("model.safetensors").recommend(seen="ratings.parquet")["item"]
