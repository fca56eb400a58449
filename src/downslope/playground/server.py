"""Running the playground on a thread of its own, so that it works in a terminal and in a notebook alike."""

import socket
import threading
import time
from types import TracebackType
from typing import Self

import uvicorn

from downslope import checks
from downslope.errors import DownslopeError, InputError
from downslope.playground.app import create_app
from downslope.playground.wire import MAX_MESSAGE_BYTES

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8765


class Playground:
    """A running playground. As the last value of a notebook cell, it shows the page."""

    def __init__(self, listener: socket.socket) -> None:
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        config = uvicorn.Config(
            create_app(),
            log_config=None,  # Logging belongs to the program that started us.
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="playground", daemon=True)
        self._thread.start()
        while not self._server.started:
            if not self._thread.is_alive():
                listener.close()
                raise DownslopeError("The playground's server did not start.")
            time.sleep(0.01)

    def wait(self) -> None:
        """Block until it is stopped. Ctrl-C gets through."""
        while self._thread.is_alive():
            time.sleep(0.2)

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"Playground({self.url if self._thread.is_alive() else 'stopped'})"

    def _repr_html_(self) -> str:
        return (
            f'<iframe src="{self.url}" title="Downslope playground" allow="clipboard-write" '
            'style="width: 100%; height: 860px; border: 0"></iframe>'
            f'<p><a href="{self.url}" target="_blank">Open the playground in its own tab</a></p>'
        )


def start(port: int | None = None) -> Playground:
    """Serve the playground to this computer alone, and return at once.

    The default port is 8765, so that saved links go on working, or any free one if that is taken.
    """
    if port is not None and checks.whole("port", port, least=0) > 65535:
        raise InputError(f"port must be at most 65535, not {port}.")
    try:
        listener = socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is not None:
            reason = str(error.strerror).partition(" (")[0]
            raise InputError(f"Cannot listen on port {port}: {reason}. Choose another port.") from error
        listener = socket.create_server((LOOPBACK, 0))
    # Asyncio does this only for sockets of its own making. Without it a small reply can wait for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Playground(listener)
