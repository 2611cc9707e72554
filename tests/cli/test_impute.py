import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

LINES = [
    {"name": f"Zoë, {n}", "code": f"{n:03}", "n": str(n), "twice": f"{2 * n:.2f}", "odd": str(n % 2 == 1)}
    for n in range(60)
]


@pytest.fixture(autouse=True)
def table(run):
    lines = [dict(line) for line in LINES]
    lines[20]["twice"], lines[40]["n"], lines[5]["name"] = "", "NA", ""
    with open("table.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([LINES[0], *(line.values() for line in lines)])


def test_gaps_are_filled_and_all_else_is_spelled_as_it_was(rows):
    filled = rows("impute table.csv")
    assert [float(filled[20]["twice"]), float(filled[40]["n"])] == pytest.approx([40, 40], abs=4)
    assert filled[5]["name"] == ""
    for row, name in ((20, "twice"), (40, "n"), (5, "name")):
        filled[row][name] = LINES[row][name]
    assert filled == LINES


@pytest.mark.parametrize(("option", "wanted"), [("", 29), ("--no-clip", 60)])
def test_estimates_stay_inside_the_columns_range_unless_asked_otherwise(rows, option, wanted):
    Path("line.csv").write_text("a,b\n" + "".join(f"{n},{n}\n" for n in range(30)) + "60,\n")
    assert float(rows(f"impute line.csv {option}")[-1]["b"]) == pytest.approx(wanted, abs=3)


def test_parquet_gets_numbers(run):
    run("impute table.csv -o out.parquet")
    table = pq.read_table("out.parquet")
    assert np.delete(table["twice"].to_numpy(), 20).tolist() == [2 * n for n in range(60) if n != 20]
    assert (table["twice"].null_count, table["code"][7].as_py()) == (0, "007")


def test_parquet_columns_keep_their_types_and_large_integers(run):
    columns = {"id": [7, None, 9], "large": [2**62 + 1, None, 5], "single": pa.array([1, 2, None], "float32")}
    pq.write_table(given := pa.table(columns), "in.parquet")
    run("impute in.parquet --keep id -o out.parquet")
    filled = pq.read_table("out.parquet")
    assert (filled.schema, filled["id"], filled["large"][0]) == (given.schema, given["id"], given["large"][0])
    assert filled["large"].null_count == filled["single"].null_count == 0


def test_a_kept_column_is_not_filled(rows):
    assert rows("impute table.csv --keep n")[40]["n"] == "NA"


def test_a_column_without_any_value_stays_empty(rows):
    Path("notes.csv").write_text("a,notes,b\n1,,2\n2,,\n3,,6\n")
    assert [row["notes"] for row in rows("impute notes.csv")] == ["", "", ""]


def test_decimal_commas_become_points(run):
    Path("de.csv").write_text("a;b\n1,5;1.000\n2,5;2.000\n;3.000\n4,5;4.000,5\n")
    a, b = zip(*list(csv.reader(io.StringIO(run("impute de.csv").stdout)))[1:], strict=True)
    assert (a[:2], b) == (("1.5", "2.5"), ("1000", "2000", "3000", "4000.5"))


def test_a_table_without_numbers_is_refused(error):
    Path("words.csv").write_text("a,b\nx,y\nz,\n")
    assert "no numeric column" in error("impute words.csv")
