"""Writing a file so that a failure leaves the earlier one intact."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_replaceable(path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):  # Renaming another over it would not ask.
        raise PermissionError(f"cannot write {path}: it is read-only")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write; once the block has ended well, that file takes the place of `path`."""
    check_replaceable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        mode = draft.stat().st_mode
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)  # Some writers make the file anew, with a mode of their own.
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
