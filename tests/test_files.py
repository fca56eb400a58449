import os
import signal
import stat
import subprocess
import sys

import pytest

from downslope import OutputError, files
from downslope.file_kinds import Kind
from downslope.files import check_writable, replacing

ANY = Kind("a file", b"")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links, modes and devices")


@pytest.fixture(params=["nameless", "named"])
def _drafts(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def write_then_raise(path, error):
    with replacing(path, ANY) as file:
        file.write(b"half")
        raise error


@pytest.mark.usefixtures("_drafts")
@pytest.mark.parametrize(
    ("error", "seen"), [(OSError(28, "No space left on device"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, error, seen):
    (tmp_path / "model").write_bytes(b"earlier")
    with pytest.raises(seen):
        write_then_raise(tmp_path / "model", error)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"earlier"}


def test_paths_that_cannot_be_written_are_named(tmp_path):
    with pytest.raises(OutputError, match="is a folder"):
        check_writable(tmp_path, ANY)
    with pytest.raises(OutputError, match="does not exist"):
        check_writable(tmp_path / "missing" / "model", ANY)


@posix
@pytest.mark.usefixtures("_drafts")
def test_links_private_modes_and_devices_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    for path in (link, os.devnull):
        with replacing(path, ANY) as file:
            file.write(b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="needs files without a name")
def test_a_killed_process_leaves_nothing(tmp_path):
    code = """
import os
from downslope.file_kinds import NETWORK
from downslope.files import replacing
with replacing("net", NETWORK) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == []


def test_elsewhere_old_drafts_go_at_the_next_write(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    old, in_use, foreign = (tmp_path / f".{name}.part" for name in (f"downslope-{0:016}", f"downslope-{1:016}", "film"))
    for path in (old, in_use, foreign):
        path.touch()
    for path in (old, foreign):
        os.utime(path, (0, 0))
    with replacing(tmp_path / "model", ANY):
        pass
    assert set(tmp_path.iterdir()) == {in_use, foreign, tmp_path / "model"}


def test_finished_work_is_kept_if_its_name_cannot_be_taken(tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError(13, "Access is denied")

    with pytest.raises(OutputError, match=r"denied\. The new one is saved as") as error:  # noqa: PT012, SIM117
        with replacing(tmp_path / "model.bin", ANY) as file:
            file.write(b"dear")
            monkeypatch.setattr(files.os, "replace", refuse)
    (spare,) = tmp_path.glob("model-*.bin")
    assert (spare.read_bytes(), str(spare) in str(error.value)) == (b"dear", True)
