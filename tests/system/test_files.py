import os

import pytest

from fastmf._system.files import replacing


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and links")
def test_a_file_keeps_its_mode_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "file").read_text(), (tmp_path / "file").stat().st_mode & 0o777) == ("new", 0o600)


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "file").touch(0o400)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # As it answers to anyone but root.
    with pytest.raises(PermissionError, match="read-only"), replacing(tmp_path / "file"):
        pass
