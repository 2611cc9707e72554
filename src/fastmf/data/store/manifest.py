"""A store's `store.json`: what its arrays mean, and a checksum of each file and of itself."""

import json
import math
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import get_origin

import xxhash

from fastmf.data.compressing import DUPLICATES

FORMAT = "fastmf-store"
VERSION = 2
MANIFEST = "store.json"
ID_TYPES = {
    "int64": {"integers": "<i8"},
    "uint64": {"integers": "<u8"},
    "text": {"offsets": "<i8", "bytes": "u1"},
}
BLANK = "0" * 16  # Stands in the place of the manifest's own checksum while that is computed.


def damaged(folder: Path, cause: str) -> ValueError:
    return ValueError(f"the store {folder} is damaged: {cause}; prepare it again")


@dataclass(frozen=True)
class Manifest:
    entries: int
    user_ids: str
    item_ids: str
    weighted: bool
    timed: bool
    implicit: bool
    origin: float
    duplicates: str
    duplicates_chosen: bool
    repeats: int
    dropped_zeros: int
    skipped: int
    columns: dict[str, str]
    layout: dict[str, object]
    notes: list[str]
    checksums: dict[str, str]  # By file name. Format 1 has none.

    def write(self, folder: Path) -> None:
        content = {"checksum": BLANK, "format": FORMAT, "version": VERSION, **asdict(self)}
        text = json.dumps(content, indent=2) + "\n"
        (folder / MANIFEST).write_bytes(
            text.replace(BLANK, xxhash.xxh3_64_hexdigest(text.encode()), 1).encode()
        )

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        raw = (folder / MANIFEST).read_bytes()
        try:
            content = json.loads(raw)
        except (ValueError, RecursionError):
            raise damaged(folder, f"{MANIFEST} is not JSON") from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError(f"{folder} is not a fastmf store")
        version = content.get("version")
        if version not in (1, VERSION):
            raise ValueError(
                f"the store {folder} has format version {version!r}, and this fastmf reads up to "
                f"version {VERSION}: upgrade fastmf, or prepare the store again"
            )
        if version == 1:
            layout = {"options": content.get("columns")}
            content = {"timed": False, "layout": layout, "notes": [], "checksums": {}} | content
        else:
            claimed = str(content.get("checksum")).encode(errors="replace")
            if xxhash.xxh3_64_hexdigest(raw.replace(claimed, BLANK.encode(), 1)).encode() != claimed:
                raise damaged(folder, f"{MANIFEST} does not match its checksum")

        for field in fields(cls):
            if type(content.get(field.name)) is not (get_origin(field.type) or field.type):
                raise damaged(folder, f"{MANIFEST} has no valid {field.name!r}")
        manifest = cls(**{field.name: content[field.name] for field in fields(cls)})
        known = {
            manifest.user_ids,
            manifest.item_ids,
        } <= ID_TYPES.keys() and manifest.duplicates in DUPLICATES
        all_text = all(isinstance(text, str) for text in [*manifest.columns.values(), *manifest.notes])
        if not (known and all_text and math.isfinite(manifest.origin)):
            raise damaged(folder, f"{MANIFEST} has a bad field")
        return manifest
