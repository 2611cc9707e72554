import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmf
from fastmf.data.read.tables import as_table, read_table, write_table

AWKWARD = [
    "007",
    "NA",
    'say "hi"',
    "a,b;c",
    "two\nlines",
    "é",
    "=1+1",
    "'=1",
    "@SUM(A1)",
    "-2+3",
    "-ab_1",
    "'tis",
]


def test_columns_become_integers_floats_or_text(write):
    path = write("Survey\nid;n;x;zip;name\n1;2;1,250;01234;NA\n2;;0,5;99999;\n3;NA;1;0;x\n")
    assert read_table(path, text_columns=["id"]).to_pydict() == {
        "id": ["1", "2", "3"],
        "n": [2, None, None],
        "x": [1.25, 0.5, 1],
        "zip": ["01234", "99999", "0"],
        "name": ["NA", None, "x"],
    }


@pytest.mark.parametrize(
    ("last", "cause"),
    [("e,about 5", "'about 5' is not a number .column 'x'"), ("Total,10", "this row holds the totals")],
)
def test_a_row_that_would_spoil_a_column_of_numbers_is_an_error(last, cause, write):
    with pytest.raises(ValueError, match=f"line 6: {cause}"):
        read_table(write(f"name,x\na,1\nb,2\nc,3\nd,4\n{last}\n"))


def test_dates_stay_text_and_a_trailing_delimiter_is_no_column(write):
    assert read_table(write("a,b,\n2024-01-31,31.01.2024,\n")).to_pylist() == [
        {"a": "2024-01-31", "b": "31.01.2024"}
    ]


def test_one_column_settles_the_spelling_of_another(write):
    assert read_table(write("a;b\n1,250;0,5\n"))["a"].to_pylist() == [1.25]
    with pytest.raises(ValueError, match=r"line 3: '1,250' can be read in two ways.*column 'a'"):
        read_table(write("a;b\n;4\n1,250;5\n"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,2\n3,4\n", ["column0", "column1"]),
        ("y\n1.5\n2\n", ["y"]),
        ("name\nAnn Lee\nBo Yu\nCy Ng\n", ["name"]),
        ("a,b\nc,d\n", ["a", "b"]),
        ("land,2019,2020,2021\nx,1,2,3\n", ["land", "2019", "2020", "2021"]),
        ("01::Up: 2 (2009)::A|B|C|D\n02::It, too::A|B|C|D\n", ["column0", "column1", "column2"]),
    ],
)
def test_a_header_is_told_from_data(text, names, write):
    assert read_table(write(text)).column_names == names


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.tsv.gz", "out.parquet"])
def test_what_is_written_is_read_back_exactly(name, tmp_path):
    table = pa.table({"user": AWKWARD, "item": np.full(12, 2**64 - 1, np.uint64), "score": [0.1, -1e-9] * 6})
    write_table(table.to_batches(5), tmp_path / name)
    assert read_table(tmp_path / name).to_pydict() == table.to_pydict()
    assert list(fastmf.read(tmp_path / name).to_arrow()["user"].to_pylist()) == AWKWARD


def test_a_formula_is_written_as_text_and_other_ids_unchanged(tmp_path, capfd):
    table = pa.table({"=id": ["=1+1", "@SUM(A1)", "-ab_1", "007", None], "n": [-1, 2, 3, 4, 5]})
    write_table(table, None)
    write_table(table, tmp_path / "out.csv.gz")
    expected = "'=id,n\n'=1+1,-1\n'@SUM(A1),2\n-ab_1,3\n007,4\n,5\n"
    assert (
        capfd.readouterr().out == gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == expected
    )


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_earlier_file(name, write):
    def batches():
        yield pa.table({"a": [1]})
        raise OSError("disk full")

    path = write("earlier", name)
    with pytest.raises(OSError, match="disk full"):
        write_table(batches(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.record_batch, dict])
def test_any_frame_becomes_a_table(frame):
    columns = {"a": [1, 2], "b": ["x", None], "c": [True, False]}
    assert as_table(frame(columns)).to_pydict() == columns


@pytest.mark.parametrize(
    "last", ["7,-0.25,3", "7.5,1,3", "007,1,3", "7,,3", "7,1e-05,3", "7,0.12345678901234567,3"]
)
def test_bare_numbers_are_read_as_they_are_beside_a_text_column(last, write, small_pieces):
    rows = ["a,b,c", *(f"{n},{n / 8},{n % 2}" for n in range(1000)), last]
    bare = read_table(write("".join(f"{row}\n" for row in rows)))
    assert bare.equals(read_table(write("".join(f"{row},x\n" for row in rows))).drop_columns("x"))
