"""Opening a file of any form as a table or a sparse matrix."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from fastmf._system.threads import thread_count
from fastmf.data.arrays import contiguous
from fastmf.data.read.dialect import DELIMITERS, HeaderTest
from fastmf.data.read.sources import CHUNK_ROWS, Chunk, Columns, Source
from fastmf.data.read.text_files import TextFile

COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh[1-9]1AY": "bz2", b"\\(\xb5/\xfd": "zstd"}


def paths_in(source: Any) -> list[Path]:
    """The files that `source` names, a folder standing for its Parquet files; none if it is data itself."""
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return []
    files = []
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            parts = [part for part in sorted(path.iterdir()) if not part.name.startswith((".", "_"))]
            if not parts or not all(part.suffix == ".parquet" and part.is_file() for part in parts):
                raise ValueError(f"{path} is a folder, but neither a store by itself nor all Parquet files")
            files += parts
        else:
            files.append(path)
    return files


@contextmanager
def _blaming(path: Path, *kinds: type[Exception]) -> Iterator[None]:
    """Libraries report a damaged file in many ways, and seldom name it."""
    try:
        yield
    except MemoryError:
        raise
    except kinds as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def open_file(path: Path, is_header: HeaderTest, delimiters: tuple[str, ...] = DELIMITERS) -> Any:
    """A `Source`, or a SciPy matrix. The form is told from the first bytes, never from the name."""
    status = path.stat()
    piped = None if stat.S_ISREG(status.st_mode) else path.read_bytes()  # A pipe can be read only once.

    def raw() -> IO[bytes]:
        return path.open("rb") if piped is None else io.BytesIO(piped)

    with raw() as file:
        magic = file.read(16)
    compression = next((name for start, name in COMPRESSIONS.items() if re.match(start, magic)), None)

    @contextmanager
    def unpacked() -> Iterator[Any]:
        import pyarrow as pa
        from isal import igzip, isal_zlib

        faults: Any = OSError, EOFError, isal_zlib.error
        with _blaming(path, *faults), raw() as file:
            is_gzip = compression == "gzip"  # Three times as fast as by Arrow.
            with igzip.open(file) if is_gzip else pa.CompressedInputStream(file, compression) as stream:
                yield stream

    opener: Any = unpacked if compression else raw
    with opener() as file:
        magic = file.read(16)
    if magic.startswith(b"PAR1\x15"):
        return ParquetFile(path, piped)
    if magic.startswith((b"%%MatrixMarket", b"PK\3\4", b"ARROW1\0")):
        with opener() as file, _blaming(path, Exception):
            return _whole_file(file, magic, path)
    size = status.st_size if piped is None else len(piped)
    return TextFile(str(path), opener, size * (3 if compression else 1), is_header, delimiters)


def _whole_file(file: IO[bytes], magic: bytes, path: Path) -> Any:
    if magic.startswith(b"ARROW"):
        import pyarrow as pa

        table = pa.ipc.open_file(file).read_all()
        table.validate(full=True)  # Reading trusts the offsets, and the kernels would follow them.
        return Columns(table, str(path))
    import scipy.io
    import scipy.sparse

    if magic.startswith(b"PK"):
        if path.suffix.lower() != ".npz":
            raise ValueError("it is a zip archive or a workbook; unpack it, or save it as CSV")
        return scipy.sparse.load_npz(file)
    content = file.read()
    _, _, n_entries, layout, field, _ = scipy.io.mminfo(io.BytesIO(content))
    if layout != "coordinate":
        raise ValueError("it holds a dense matrix, not coordinates")
    if n_entries > len(content) // 4:  # SciPy would first make room for them.
        raise ValueError(f"it is too short for the {n_entries:,} entries that it announces")
    matrix = scipy.io.mmread(io.BytesIO(content))
    return matrix.astype(bool) if field == "pattern" else matrix


def _repetitive_text(metadata: Any) -> list[str]:
    """Parquet columns that are quicker read as categories: a small dictionary, and little but its codes."""
    return [
        column.path_in_schema
        for column in map(metadata.row_group(0).column, range(metadata.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.has_dictionary_page
        and column.data_page_offset - column.dictionary_page_offset < 1 << 21
        and column.total_uncompressed_size < 4 * column.num_values
    ]


class ParquetFile(Source):
    def __init__(self, path: Path, piped: bytes | None) -> None:
        self.label, self._path, self._piped = str(path), path, piped
        with self._opened() as file:
            self.names, self.expected_rows = file.schema_arrow.names, file.metadata.num_rows
            self._repetitive = _repetitive_text(file.metadata) if self.expected_rows > CHUNK_ROWS else []

    @contextmanager
    def _opened(self, as_categories: list[str] | None = None) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        raw = pa.OSFile(self.label) if self._piped is None else pa.BufferReader(self._piped)
        with raw, _blaming(self._path, OSError, pa.ArrowException):
            yield pq.ParquetFile(raw, read_dictionary=as_categories, pre_buffer=False, buffer_size=1 << 20)

    def loaders(self, positions: Sequence[int], types: str = "") -> Iterator[Callable[[], Chunk]]:
        import pyarrow as pa

        names, start = [self.names[at] for at in positions], 0

        def load(batch: Any, start: int) -> Chunk:
            return Chunk([contiguous(batch.column(name)) for name in names], partial(self._where, start))

        with self._opened(self._repetitive if types else None) as file:
            for batch in file.iter_batches(CHUNK_ROWS, columns=names, use_threads=thread_count(None) > 1):
                yield partial(load, batch, start)
                start += len(batch)
            if start == 0:
                yield partial(load, file.read(names), 0)
        pa.default_memory_pool().release_unused()
