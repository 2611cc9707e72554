"""Writing a store's files, so that its folder appears whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fastmf.data.ids.index import Ids
from fastmf.data.matrix import Rows, offsets_of
from fastmf.data.store.store import ENTRY_TYPES, FORMAT, MANIFEST, is_store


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
    )
    only_own = all(own.fullmatch(file.name) and file.is_file() for file in folder.iterdir())
    return only_own and is_store(folder) and f'"{FORMAT}"'.encode() in (folder / MANIFEST).read_bytes()


def write_ids(folder: Path, role: str, ids: Ids) -> str:
    """Returns their type, for the manifest."""
    tensors = ids.to_tensors()
    for name, tensor in tensors.items():
        (folder / f"{role}_ids.{name}").write_bytes(tensor.data)
    return "text" if ids.kind == "text" else tensors["integers"].dtype.name


def write_rows(folder: Path, side: str, pieces: Iterable[Rows]) -> int:
    """Write consecutive ranges of rows. Returns the number of entries."""
    counts = []
    for rows in pieces:
        counts.append(rows.counts)
        for name, array in zip(ENTRY_TYPES, rows.entry_arrays, strict=False):
            with (folder / f"{side}.{name}").open("ab") as file:
                file.write(array.data)
    offsets = offsets_of(np.concatenate(counts))
    (folder / f"{side}.offsets").write_bytes(offsets.data)
    return int(offsets[-1])
