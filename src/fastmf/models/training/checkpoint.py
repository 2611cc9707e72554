"""A fit's progress on disk, from which a killed run goes on to the same bits."""

import json
import os
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from fastmf import __version__
from fastmf.backends.dense import padded
from fastmf.data.ids.index import Ids
from fastmf.models.fitted.tensor_file import MALFORMED, read_tensors, write_tensors

KIND = "fastmf checkpoint"
SUFFIX = ".fastmf-checkpoint"


def parts_of(value: Any) -> dict[Any, Any] | None:
    """What a value is made of; None for an array, a number, text or a list of numbers."""
    if hasattr(value, "STATE"):
        return {name: getattr(value, name) for name in value.STATE}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Ids):
        return value.to_tensors()
    if isinstance(value, list | tuple) and not all(isinstance(part, int | float) for part in value):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else None


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if (parts := parts_of(value)) is None:
        yield path, value
    else:
        for name, part in parts.items():
            yield from leaves(part, f"{path}/{name}")


def restored(like: Any, saved: dict[str, Any], path: str) -> Any:
    """`like` with the `saved` leaves, whose shapes may differ. What has a `STATE` is changed in place."""
    if isinstance(like, Ids):
        return like
    if (parts := parts_of(like)) is None:
        leaf = saved[path]
        if not isinstance(leaf, np.ndarray):
            return tuple(leaf) if isinstance(like, tuple) else leaf
        if leaf.ndim == 0:
            return leaf[()]
        return padded(leaf, *leaf.shape) if leaf.dtype == np.float32 else leaf  # aligned, for the kernels
    parts = {name: restored(part, saved, f"{path}/{name}") for name, part in parts.items()}
    if hasattr(like, "STATE"):
        vars(like).update(parts)
        return like
    if isinstance(like, list | tuple):
        return type(like)(parts.values())
    return parts if isinstance(like, dict) else replace(like, **parts)


def digest(value: Any) -> str:
    total = xxhash.xxh3_128()
    for path, leaf in sorted(dict(leaves(value)).items()):
        if isinstance(leaf, np.ndarray):
            total.update(f"{path} {leaf.dtype} {leaf.shape}".encode())
            total.update(np.ascontiguousarray(leaf).reshape(-1).view(np.uint8).data)
        else:
            total.update(json.dumps([path, leaf], default=lambda number: number.item()).encode())
    return total.hexdigest()


class Checkpoint:
    """One file in `folder`, for the fit that has these `parameters` and these `inputs`.

    `notes` are saved with every state, and are those of the earlier run if there was one.
    """

    def __init__(self, folder: Any, parameters: dict[str, Any], inputs: dict[str, Any]) -> None:
        if not isinstance(folder, str | os.PathLike) or folder == "":
            raise TypeError(f"checkpoint must be the path of a folder, not {folder!r}")
        folder = Path(folder).expanduser()
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"checkpoint must be a folder, but {folder} is a file")
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"progress{SUFFIX}"
        self.notes: dict[str, Any] = {}
        self._saved: dict[str, Any] = {}
        self._identity: dict[str, dict[str, Any]] = {
            "parameters": {"fastmf": __version__} | parameters,
            "inputs": {name: digest(value) for name, value in inputs.items()},
        }
        if self.path.exists():
            description, tensors = read_tensors(self.path, KIND)
            try:
                differences = list(self._differences(description))
                self.notes, self._saved = description["notes"], description["plain"] | tensors
            except MALFORMED as error:
                raise ValueError(f"{self.path} is damaged: {error!r}") from error
            if differences:
                raise ValueError(
                    f"the checkpoint in {folder} is of another fit, with {' and '.join(differences)}: "
                    f"choose another folder, or delete {self.path.name} there"
                )
        for draft in folder.glob(f".*.partial{SUFFIX}"):  # left by a kill in mid-write
            draft.unlink(missing_ok=True)

    def _differences(self, earlier: dict[str, Any]) -> Iterator[str]:
        for name, value in self._identity["parameters"].items():
            if (old := earlier["parameters"].get(name)) != value:
                yield f"{name}={old!r} (not {value!r})"
                if name == "method":
                    return
        for name, value in self._identity["inputs"].items():
            if earlier["inputs"].get(name) != value:
                yield f"other {name}"

    @property
    def resumes(self) -> bool:
        return "loop" in self.notes

    def save(self, **state: Any) -> None:
        named = dict(leaves(state))
        # NumPy's scalars stay what they are: a Python float would round differently beside float32.
        tensors = {path: np.asarray(x) for path, x in named.items() if isinstance(x, np.ndarray | np.generic)}
        plain = {path: x for path, x in named.items() if path not in tensors}
        write_tensors(self.path, KIND, self._identity | {"notes": self.notes, "plain": plain}, tensors)

    def restore(self, name: str, like: Any) -> Any:
        """What was saved under `name`, in the form of `like`. The checkpoint lets go of it."""
        prefix = f"/{name}"
        taken = {path: self._saved.pop(path) for path in list(self._saved) if path.startswith(prefix)}
        try:
            return restored(like, taken, prefix)
        except MALFORMED as error:
            raise ValueError(f"{self.path} is damaged: {error!r}") from error
