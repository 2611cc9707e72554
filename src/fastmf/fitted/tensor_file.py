"""Arrays and a JSON description in one safetensors file, with a version and a checksum."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from fastmf._system.files import replacing

FORMAT = 2
MAPPED_BYTES = 1 << 28  # Who saw what stays on disk from this size on.
CAN_REPLACE_MAPPED = os.name != "nt"  # Windows neither deletes a mapped file nor renames another over it.
DTYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "U64": "<u8", "I32": "<i4", "U8": "u1", "BOOL": "?"}

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)  # raised by bad contents

Tensors = dict[str, NDArray[Any]]


def checksum(description: str, tensors: Tensors) -> str:
    digest = xxhash.xxh3_64(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_tensors(
    path: str | os.PathLike[str], kind: str, description: Mapping[str, object], tensors: Tensors
) -> None:
    """Atomically, with the `kind` of file, the format's version and a checksum."""
    tensors = {name: np.require(tensor, requirements="C") for name, tensor in tensors.items()}
    text = json.dumps(description, default=lambda number: number.item())
    metadata = {
        "format": kind,
        "version": str(FORMAT),
        "description": text,
        "checksum": checksum(text, tensors),
    }
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, metadata)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error


def _mapped(file: BinaryIO, start: int, dtype: str, shape: tuple[int, ...]) -> NDArray[np.generic]:
    if CAN_REPLACE_MAPPED:
        return np.asarray(np.memmap(file, dtype, "r", start, shape))
    with tempfile.TemporaryFile() as copy:  # The system deletes it once the mapping is gone too.
        file.seek(start)
        shutil.copyfileobj(file, copy)
        return np.asarray(np.memmap(copy, dtype, "r", 0, shape))


def read_tensors(path: str | os.PathLike[str], kind: str) -> tuple[Any, Tensors, int]:
    """The reverse of `write_tensors`, and the version of the file's format."""
    with open(path, "rb") as file:
        try:
            with safe_open(Path(path), "numpy") as checked:  # It checks the layout against the file's size.
                metadata = checked.metadata() or {}
        except SafetensorError as error:
            raise ValueError(f"{path} is not a {kind} file, or is damaged or cut short ({error})") from error
        if metadata.get("format") != kind:
            raise ValueError(f"{path} is not a {kind} file")
        if metadata.get("version") not in [str(version + 1) for version in range(FORMAT)]:
            raise ValueError(
                f"{path} has format version {metadata.get('version')}, but this fastmf reads up to {FORMAT}: "
                "it needs a newer fastmf"
            )
        layout = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start, tensors = file.tell(), {}
        for name in layout.keys() - {"__metadata__"}:
            shape, (first, stop) = tuple(layout[name]["shape"]), layout[name]["data_offsets"]
            dtype = DTYPES.get(layout[name]["dtype"])
            if dtype is None:
                raise ValueError(f"{path} is damaged: {name} has an unknown type")
            if name == "seen.items" and stop - first >= MAPPED_BYTES:
                tensors[name] = _mapped(file, start + first, dtype, shape)
            else:
                file.seek(start + first)
                tensors[name] = np.fromfile(file, dtype, math.prod(shape)).reshape(shape)
    if metadata.get("checksum") != checksum(metadata.get("description", ""), tensors):
        raise ValueError(f"{path} is damaged or was altered: its checksum does not match")
    return json.loads(metadata["description"]), tensors, int(metadata["version"])
