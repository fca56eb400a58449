import os
import stat
import sys

import pytest

from downslope import OutputError
from downslope.files import check_writable, replacing


def write_then_raise(path, error):
    with replacing(path) as file:
        file.write(b"half")
        raise error


@pytest.mark.parametrize(
    ("error", "seen"), [(OSError(28, "No space left on device"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, error, seen):
    (tmp_path / "model").write_bytes(b"earlier")
    with pytest.raises(seen):
        write_then_raise(tmp_path / "model", error)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"earlier"}


def test_paths_that_cannot_be_written_are_named(tmp_path):
    (tmp_path / "data.csv").touch()
    with pytest.raises(OutputError, match="is a folder"):
        check_writable(tmp_path)
    with pytest.raises(OutputError, match="does not exist"):
        check_writable(tmp_path / "missing" / "model")
    with pytest.raises(OutputError, match="also an input"):
        check_writable(tmp_path / "." / "data.csv", [tmp_path / "data.csv"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links, modes and devices")
def test_links_private_modes_and_devices_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    for path in (link, os.devnull):
        with replacing(path) as file:
            file.write(b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)
