"""Parquet files and folders, and Delta Lake tables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np

from fastmf._system.threads import thread_count
from fastmf.data.arrays import Cells, Text, contiguous, to_arrow
from fastmf.data.ids.arrays import integers_if_plain
from fastmf.data.read.lines import Opener, open_bytes
from fastmf.data.read.sources import Chunk, Loaders, Source, chunk_rows

if TYPE_CHECKING:
    import pyarrow as pa

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def blaming(path: Path | str, *kinds: type[Exception]) -> Iterator[None]:
    """Libraries report a damaged file in many ways, and seldom name it."""
    try:
        yield
    except MemoryError:
        raise
    except kinds as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def optional_reader(module: str, extra: str, what: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(f"{what}, which needs {module}: pip install 'pyfastmf[{extra}]'") from None


class Batches(Source):
    """`batches` gives the named columns piece by piece. A pandas index comes first, as from a frame."""

    def __init__(
        self,
        label: str,
        schema: "pa.Schema",
        n_rows: int,
        batches: Callable[[list[str]], Iterator["pa.Table"]],
    ) -> None:
        self.label, self.expected_rows, self._schema, self._batches = label, n_rows, schema, batches
        self._ranges: dict[str, range] = {}  # pandas keeps a range index in the metadata alone.
        first = []
        for index in (schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(index, str) and index in schema.names and not index.startswith("__index_level"):
                first.append(index)
            elif isinstance(index, dict) and index["name"] not in (None, *schema.names):
                self._ranges[str(index["name"])] = range(index["start"], index["stop"], index["step"])
        self._ranges = {name: ids for name, ids in self._ranges.items() if len(ids) == n_rows}
        self.names = [*self._ranges, *first, *(name for name in schema.names if name not in first)]

    def loaders(self, positions: Sequence[int]) -> Loaders:
        import pyarrow as pa

        names = [self.names[at] for at in positions]

        def column(name: str, batch: "pa.Table", start: int) -> Cells:
            if name not in self._ranges:
                return contiguous(batch.column(name))
            ids = self._ranges[name][start : start + len(batch)]
            return to_arrow(np.arange(ids.start, ids.stop, ids.step))

        def load(batch: "pa.Table", start: int) -> Chunk:
            return Chunk([column(name, batch, start) for name in names], partial(self._where, start))

        start = 0
        with blaming(self.label, OSError, KeyError, pa.ArrowException):
            stored = [name for name in names if name not in self._ranges]
            for batch in filter(len, self._batches(stored or self._schema.names[:1])):
                yield partial(load, batch, start)
                start += len(batch)
        if start == 0:
            yield partial(load, pa.Table.from_batches([], self._schema), 0)
        pa.default_memory_pool().release_unused()


@dataclass(frozen=True)
class ParquetPart:
    opener: Opener
    keys: dict[str, str] = field(default_factory=dict)  # From the folders above it, such as day=2024-01-31.

    @classmethod
    def under(cls, folder: Path, path: Path) -> "ParquetPart":
        pairs = (name.split("=", 1) for name in path.relative_to(folder).parts[:-1])
        return cls(partial(open_bytes, path), {unquote(key): unquote(text) for key, text in pairs})


def open_parquet(label: str, parts: list[ParquetPart]) -> Source:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schemas, n_rows = [], 0
    with blaming(label, OSError, pa.ArrowException):
        for part in parts:
            with part.opener() as raw:
                file = pq.ParquetFile(raw)
                schemas.append(file.schema_arrow)
                n_rows += file.metadata.num_rows
        schema = pa.unify_schemas(schemas, promote_options="permissive") if len(parts) > 1 else schemas[0]
    keys = {key: _key_column(key, parts) for key in parts[0].keys if key not in schema.names}
    for key, column in keys.items():
        schema = schema.append(pa.field(key, column.type))

    def batches(names: list[str]) -> Iterator["pa.Table"]:
        stored = [name for name in names if name not in keys]
        for at, part in enumerate(parts):
            with part.opener() as raw:
                file = pq.ParquetFile(raw, pre_buffer=False, buffer_size=1 << 20)
                pieces = file.iter_batches(
                    chunk_rows(len(names)), columns=stored, use_threads=thread_count(None) > 1
                )
                for batch in pieces:
                    columns = {name: batch.column(name) for name in stored}
                    for key in keys.keys() & names:
                        columns[key] = pa.repeat(keys[key][at], len(batch))
                    yield pa.Table.from_arrays(list(columns.values()), list(columns))

    return Batches(label, schema, n_rows, batches)


def _key_column(key: str, parts: list[ParquetPart]) -> "pa.Array":
    """Each part's cell. Arrow's own reading of the folders would make 7 of 007."""
    texts = [part.keys.get(key, NULL_PARTITION) for part in parts]
    distinct = sorted(set(texts) - {NULL_PARTITION})
    cells = to_arrow(integers_if_plain(Text.from_strings(distinct)))
    places = {text: at for at, text in enumerate(distinct)}
    return cells.take([places.get(text) for text in texts])


def open_delta(folder: Path) -> Source:
    """Its current version. The folder also holds deleted rows, which only its log tells apart."""
    deltalake = optional_reader("deltalake", "delta", f"{folder} is a Delta Lake table")
    with blaming(folder, Exception):
        dataset = deltalake.DeltaTable(str(folder.resolve())).to_pyarrow_dataset()
        n_rows = dataset.count_rows()

    def batches(names: list[str]) -> Iterator["pa.Table"]:
        return dataset.to_batches(names, batch_size=chunk_rows(len(names)), use_threads=False)

    return Batches(str(folder), dataset.schema, n_rows, batches)
