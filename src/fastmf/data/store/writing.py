"""Writing a store's files, so that its folder appears whole or not at all."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmf.data.ids.index import Ids
from fastmf.data.matrix import Rows
from fastmf.data.store.manifest import FORMAT, MANIFEST
from fastmf.data.store.store import is_store
from fastmf.data.timeline import Timeline


@contextmanager
def replacing_store(path: Path) -> Iterator[Path]:
    """Yield a hidden folder that takes the place of `path` once the block has ended well."""
    target = path.resolve()

    def check_target() -> None:
        if target.exists() and not (
            target.is_dir() and (_holds_only_a_store(target) or not any(target.iterdir()))
        ):
            raise ValueError(f"{path} exists and holds something other than a store, so it is left alone")

    check_target()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    old = draft.with_suffix(".old")
    draft.mkdir()
    try:
        yield draft
        for file in draft.iterdir():
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        check_target()
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _holds_only_a_store(folder: Path) -> bool:
    """Whether deleting this folder would delete nothing else."""
    own = re.compile(
        r"store\.json|(user|item)_ids\.(integers|offsets|bytes)|by_(user|item)\.(offsets|indices|values|weights)"
        r"|events\.(offsets|items|times)"
    )
    only_own = all(own.fullmatch(file.name) and file.is_file() for file in folder.iterdir())
    return only_own and is_store(folder) and f'"{FORMAT}"'.encode() in (folder / MANIFEST).read_bytes()


def write_ids(folder: Path, role: str, ids: Ids) -> str:
    """Returns their type, for the manifest."""
    tensors = ids.to_tensors()
    for name, tensor in tensors.items():
        (folder / f"{role}_ids.{name}").write_bytes(tensor.data)
    return "text" if ids.kind == "text" else tensors["integers"].dtype.name


class RowWriter:
    """Writes consecutive ranges of rows to the files `side`.*"""

    def __init__(self, folder: Path, side: str) -> None:
        self.folder, self.side, self.n_entries = folder, side, 0

    def append(self, rows: Rows | Timeline) -> None:
        offsets = rows.offsets + self.n_entries
        self._add("offsets", offsets[1:] if (self.folder / f"{self.side}.offsets").exists() else offsets)
        self.n_entries = int(offsets[-1])
        if isinstance(rows, Timeline):
            self._add("items", rows.items)
            self._add("times", rows.times)
        else:
            self._add("indices", rows.indices)
            self._add("values", rows.values)
            self._add("weights", rows.weights)

    def _add(self, name: str, array: NDArray[np.number] | None) -> None:
        if array is not None:
            with (self.folder / f"{self.side}.{name}").open("ab") as file:
                file.write(array.data)


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
