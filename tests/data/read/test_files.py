import bz2
import gzip
import json
import os
import sys
import threading
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp

import fastmf

TEXT = b"user,item,rating\n0,1,2.5\n2,0,0\n"
TABLE = pa.table({"user": [0, 2], "item": [1, 0], "rating": [2.5, 0]})
MATRIX = sp.coo_array(([2.5, 0], ([0, 2], [1, 0])))
ENTRIES = [(0, 1, 2.5), (2, 0, 0)]
MOVIETWEETINGS = Path(__file__).parents[4] / "shared/data/movietweetings/ratings.dat"


def write_arrow(path):
    with pa.ipc.new_file(str(path), TABLE.schema) as writer:
        writer.write(TABLE)


def write_stream(path):
    with pa.ipc.new_stream(str(path), TABLE.schema) as writer:
        writer.write(TABLE)


def write_zip(path, *others):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data/r.csv", "README.txt", "__MACOSX/._r.csv", *others):
            archive.writestr(name, TEXT)


def write_pzstd(path):
    """Each frame follows one to skip, which holds its length."""
    frames = [pa.compress(part, "zstd", asbytes=True) for part in (TEXT[:20], TEXT[20:])]
    path.write_bytes(b"".join(np.uint32([0x184D2A50, 4, len(frame)]).tobytes() + frame for frame in frames))


WRITERS = {
    "r.arrows": write_stream,
    "r.zip": write_zip,
    "r.csv.zst": write_pzstd,
    "r.json": lambda path: path.write_text(json.dumps(TABLE.to_pylist(), indent=1)),
    "r.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, TABLE.to_pylist()))),
    "r.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT)),
    "r.csv.bz2": lambda path: path.write_bytes(bz2.compress(TEXT, 1)),
    "r.parquet": lambda path: pq.write_table(TABLE, path, row_group_size=1),
    "r.arrow": write_arrow,
    "r.mtx": lambda path: scipy.io.mmwrite(path, MATRIX),
    "r.npz": lambda path: sp.save_npz(path, MATRIX),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_gives_the_same_entries(name, tmp_path, entries):
    WRITERS[name](tmp_path / name)
    assert entries(fastmf.read(tmp_path / name)) == ENTRIES


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_an_error_naming_it(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=name):
        fastmf.read(path)


def test_an_arrow_file_whose_offsets_are_damaged_is_refused(tmp_path):
    table = pa.table({"user": ["a", "bb", "c"], "item": [1, 1, 1]})
    with pa.ipc.new_file(str(path := tmp_path / "r.arrow"), table.schema) as writer:
        writer.write(table)
    offsets = np.int32([0, 1, 3, 4]).tobytes(), np.int32([0, 1, 2**30, 4]).tobytes()
    path.write_bytes(path.read_bytes().replace(*offsets))
    with pytest.raises(ValueError, match=r"cannot read .*r\.arrow"):
        fastmf.read(path)


def test_a_matrix_market_header_that_promises_too_much_is_refused(write):
    with pytest.raises(ValueError, match="too short for the 5,000,000,000 entries"):
        fastmf.read(write("%%MatrixMarket matrix coordinate real general\n99999 99999 5000000000\n1 1 4\n"))


def test_a_folder_stands_for_its_parquet_files(tmp_path, entries):
    (tmp_path / "_SUCCESS").touch()
    for number, part in enumerate((TABLE[:0], TABLE[:1], TABLE[1:])):
        pq.write_table(part, tmp_path / f"part-{number}.parquet")
    assert entries(fastmf.read(tmp_path)) == ENTRIES


def test_paths_and_column_names_are_only_names(write, tmp_path, entries):
    write("user,item,rating\n9,9,9\n", "a.csv")
    name = "x'); DROP TABLE t; --*"
    assert entries(fastmf.read(write(f"u,i,{name}\n1,2,3\n", "[a]'.csv"), value=name)) == [(1, 2, 3)]
    with pytest.raises(OSError, match=r"\*\.csv"):
        fastmf.read(tmp_path / "*.csv")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_read_whole(tmp_path, entries):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[TEXT], daemon=True).start()
    assert entries(fastmf.read(pipe)) == ENTRIES


@pytest.mark.skipif(not MOVIETWEETINGS.exists(), reason="MovieTweetings is not in ../shared")
def test_movietweetings_is_read_with_no_flags():
    data = fastmf.read(MOVIETWEETINGS)
    assert (len(data), data.shape, data.item_ids[0]) == (100_000, (16_554, 10_506), "0002844")
    assert np.ptp(data.values) == 10
    assert data.times is not None


def test_a_zip_of_several_files_lists_them(tmp_path):
    write_zip(path := tmp_path / "all.zip", "movies.csv")
    with pytest.raises(ValueError, match=r"2 files \('data/r.csv', 'movies.csv'\): unpack it"):
        fastmf.read(path)


def test_a_zip_of_several_files_stands_for_its_ratings(tmp_path, entries):
    write_zip(path := tmp_path / "all.zip", "movies.csv")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("data/ratings.dat", "5::6::4")
    assert entries(fastmf.read(path)) == [(5, 6, 4)]


def test_a_workbook_is_read_as_its_csv_would_be(tmp_path, entries):
    pytest.importorskip("python_calamine", reason="python-calamine is not installed")
    import xlsxwriter

    header = ["user", "item", "rating", "date"]
    sheets = {
        "About": [["Exported by the shop"]],
        "2023": [header, [1, "007", 2.5, datetime(1970, 1, 2)], [], [2, "a,b", 4, datetime(1970, 1, 3)]],
        "2024": [header, [3, 7, 1, datetime(1970, 1, 4, 12)]],
    }
    with xlsxwriter.Workbook(tmp_path / "r.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    data = fastmf.read(tmp_path / "r.xlsx")
    assert entries(data) == [(1, "007", 2.5, 86_400), (2, "a,b", 4, 172_800), (3, "7", 1, 302_400)]
    assert "of 3 sheets, read '2023', '2024'" in data.summary()


def test_a_workbook_without_its_reader_says_what_to_install(tmp_path, monkeypatch):
    write_zip(tmp_path / "r.xlsx", "[Content_Types].xml")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ValueError, match=r"pyfastmf\[excel\]"):
        fastmf.read(tmp_path / "r.xlsx")
