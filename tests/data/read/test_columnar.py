import sys
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmf
from fastmf.data.features.table import read_features
from fastmf.data.read.tables import read_table

TABLE = pa.table({"user": [1, 2, 2], "item": ["007", "7", "a b"], "rating": [2.5, 4, 1]})
ENTRIES = [(1, "007", 2.5), (2, "7", 4), (2, "a b", 1)]
UUID = uuid.UUID("9f1c2e4a-0b7d-4c3e-8a55-00000000002a")


@pytest.mark.parametrize("keys", [["user"], ["item"], ["item", "user"]])
def test_the_folders_of_partitions_are_columns(keys, tmp_path, entries):
    pq.write_to_dataset(TABLE, tmp_path, partition_cols=keys)
    assert sorted(entries(fastmf.read(tmp_path))) == ENTRIES


def test_parts_need_no_suffix_and_notes_among_them_are_passed_over(tmp_path, entries):
    pq.write_table(TABLE[:1], tmp_path / "000000_0")
    pq.write_table(TABLE[1:].select([2, 1, 0]), tmp_path / "000001_0")
    (tmp_path / "README.md").write_text("An export")
    assert entries(fastmf.read(tmp_path)) == ENTRIES
    (tmp_path / "more.csv").write_text("user,item,rating\n")
    with pytest.raises(ValueError, match=r"see .*more\.csv"):
        fastmf.read(tmp_path)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([UUID.bytes], pa.uuid()), str(UUID)),
        (pa.array([UUID.bytes], pa.binary(16)), str(UUID)),
        (pa.array([b"ann"]), "ann"),
        (pa.array([b"\xff\x00"]), "ff00"),
        (pa.array([Decimal("12.000")]), 12),
    ],
)
def test_ids_of_database_types_are_read(ids, expected, tmp_path):
    pq.write_table(pa.table({"user": ids, "item": [1]}), tmp_path / "r.parquet")
    assert fastmf.read(tmp_path / "r.parquet").user_ids.tolist() == [expected]


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(10, 16, 2, name="film"), pd.Index([14, 10, 12], name="film")]
)
def test_a_pandas_index_is_read_as_from_the_frame(index, tmp_path):
    frame = pd.DataFrame({"year": [1990, 2001, 1985], "length": [90, 80, 70]}, index)
    frame.to_parquet(path := tmp_path / "films.parquet")
    assert read_table(path).to_pydict() == frame.reset_index().to_dict("list")
    known = fastmf.read([(1, 10)]).item_index
    from_file, from_frame = (read_features(source, "item", known) for source in (path, frame))
    assert from_file.ids == from_frame.ids
    assert from_file.columns["year"].tolist() == from_frame.columns["year"].tolist()


def test_a_delta_table_is_read_as_it_is_now(tmp_path, entries):
    deltalake = pytest.importorskip("deltalake", reason="deltalake is not installed")
    deltalake.write_deltalake(tmp_path, TABLE.set_column(2, "rating", [[9.0] * 3]), partition_by=["user"])
    deltalake.write_deltalake(tmp_path, TABLE, mode="overwrite")
    deltalake.DeltaTable(tmp_path).delete("rating = 4")
    assert sorted(entries(fastmf.read(tmp_path))) == [ENTRIES[0], ENTRIES[2]]
    with pytest.raises(ValueError, match="only a part of a Delta table"):
        fastmf.read(tmp_path / "user=1")


def test_a_delta_table_without_its_reader_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    pq.write_table(TABLE, tmp_path / "part-0.parquet")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ValueError, match=r"Delta Lake table.*pyfastmf\[delta\]"):
        fastmf.read(tmp_path)
