"""Messages between the page and the server. `static/wire.js` is the other half.

A message is JSON text. One with arrays or a file is binary: the length of the JSON in four bytes, the JSON, and then
the bytes of each array, which the JSON points to.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from downslope.errors import InputError

MAX_UPLOAD_BYTES = 5_000_000
MAX_JSON_BYTES = 150_000
MAX_MESSAGE_BYTES = MAX_UPLOAD_BYTES + MAX_JSON_BYTES

Message = dict[str, Any]


def download(name: str, content: bytes) -> Message:
    return {"type": "file", "name": name, "content": np.frombuffer(content, np.uint8)}


def saved(name: str, save: Callable[[Path], None]) -> Message:
    """A download of what `save` writes."""
    with TemporaryDirectory() as folder:
        save(path := Path(folder, name))
        return download(name, path.read_bytes())


def pack(message: Message) -> bytes:
    """Arrays travel as bytes or float32, and numbers that JSON cannot hold as null."""
    body = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            with np.errstate(over="ignore"):
                array = value if value.dtype == np.uint8 else value.astype("<f4")
            pointer = {"$array": array.dtype.name, "offset": len(body), "length": array.size}
            body.extend(_padded(array.tobytes()))
            return pointer
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, np.generic):
            value = value.item()
        return None if isinstance(value, float) and not math.isfinite(value) else value

    head = _padded(json.dumps(plain(message)).encode())
    return len(head).to_bytes(4, "little") + head + body


def _padded(data: bytes) -> bytes:
    """A Float32Array must start at a multiple of four bytes."""
    return data + b" " * (-len(data) % 4)


def unpack(data: str | bytes) -> Message:
    """A message from the page. The bytes that follow its JSON, if any, are under "content"."""
    content = b""
    if isinstance(data, bytes):
        end = 4 + int.from_bytes(data[:4], "little")
        data, content = data[4:end], data[end:]
    if len(data) > MAX_JSON_BYTES:
        raise InputError(f"A message from the page was over the limit of {MAX_JSON_BYTES:,} bytes.")
    try:
        message = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError("A message from the page was not valid JSON.") from error
    if not isinstance(message, dict):
        raise InputError("A message from the page was not a JSON object.")
    return {**message, "content": content}
