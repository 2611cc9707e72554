import pyarrow as pa
import pyarrow.parquet as pq

import fastmf
from tests.pages import SPARK_PAGE, run_samples


def test_the_samples_of_the_spark_page_run(spark, folder, monkeypatch):
    monkeypatch.chdir(folder)
    rows = [(user, item, user * item % 5) for user in range(8) for item in range(user, user + 4)]
    users, items, values = zip(*rows, strict=True)
    columns = {"customer": users, "sku": items, "stars": values, "rated_at": range(len(rows))}
    pq.write_table(pa.table(columns), "ratings.parquet")
    names = run_samples(SPARK_PAGE)
    assert list(names["entries"].columns.values()) == list(columns)
    lists = pq.read_table("recommendations").sort_by([("user", "ascending"), ("rank", "ascending")])
    assert lists["item"] == fastmf.load("model.safetensors").recommend(seen="ratings.parquet")["item"]
