import errno
import io
import os

import pytest

from grok_core.arguments import user_path
from grok_core.storage.files import write_atomically


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(path := tmp_path / "report.html", io.BytesIO(b"earlier"))
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"later")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {path.name: b"earlier"}


def test_a_replaced_file_keeps_its_links_and_its_permissions(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    mode = path.stat().st_mode
    write_atomically(link, b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode) == (True, b"new", mode)


def test_a_name_that_only_starts_with_a_tilde_stays_as_it_is():
    assert user_path("~no-such-user.pth").name == "~no-such-user.pth"
