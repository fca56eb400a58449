"""The latest files that a tab has been sent, so that a link or Undo can return to one."""

from typing import TYPE_CHECKING

from downslope.errors import InputError
from downslope.playground.supervised.settings import READING, NetworkSettings
from downslope.playground.wire import MAX_UPLOAD_BYTES

if TYPE_CHECKING:
    from downslope.playground.supervised.upload import Upload

_MOST_FILES = 3


class Files:
    def __init__(self) -> None:
        self._files: dict[int, tuple[str, bytes]] = {}
        """Names and bytes, by number, from the oldest on."""
        self._last: tuple[object, Upload] | None = None

    def add(self, number: int, name: str, content: bytes, in_use: int) -> None:
        if len(content) > MAX_UPLOAD_BYTES:
            raise InputError(f"The file is over the limit of {MAX_UPLOAD_BYTES // 10**6} MB.")
        self._files.pop(number, None)
        self._files[number] = name[-80:] or "The file", content
        for old in self._files.keys() - {*list(self._files)[-_MOST_FILES:], in_use}:
            del self._files[old]

    def _file(self, settings: NetworkSettings) -> tuple[str, bytes] | None:
        return self._files.get(settings.file or next(reversed(self._files), 0))

    def lack(self, settings: NetworkSettings) -> bool:
        return settings.data == "file" and not self._file(settings)

    def upload(self, settings: NetworkSettings) -> "Upload | None":
        """The file that these settings use, read as they say."""
        if settings.data != "file" or not (file := self._file(settings)):
            return None
        from downslope.playground.supervised.upload import Upload  # The table reader is slow to import.

        reading = file, [getattr(settings, name) for name in READING]
        if self._last is None or self._last[0] != reading:
            self._last = reading, Upload(*file, settings)
        return self._last[1]
