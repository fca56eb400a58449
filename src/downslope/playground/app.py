"""The web application: the page's files, and a WebSocket for each tab."""

import asyncio
import mimetypes
import re
from contextlib import suppress
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketClose, WebSocketDisconnect

from downslope.playground import wire
from downslope.playground.tab import Tab

MAX_TABS = 16

_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")  # Any port, since a tunnel may change it.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app() -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it down as plain text, which browsers will not run.
    files = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    app = Starlette(routes=[WebSocketRoute("/socket", _connect), Mount("/", files)], middleware=[Middleware(LocalOnly)])
    app.state.n_tabs = 0
    return app


class LocalOnly:
    """Refuses other sites' pages, which a browser would let reach us by a WebSocket or under a name of their own."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, is_socket = Headers(scope=scope), scope["type"] == "websocket"
        host, origin = headers.get("host", ""), headers.get("origin")
        if _LOCAL_HOST.fullmatch(host) and (origin == f"http://{host}" or (origin is None and not is_socket)):
            await self.app(scope, receive, send_with_headers)
        elif is_socket:
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse("The playground answers only its own page, on localhost.", 403)(
                scope, receive, send
            )


async def _connect(socket: WebSocket) -> None:
    await socket.accept()
    state = socket.app.state
    if state.n_tabs >= MAX_TABS:
        await socket.close(1013, f"The playground is open in {MAX_TABS} tabs, which is the limit. Close one.")
        return
    state.n_tabs += 1
    inbox: asyncio.Queue[str | bytes] = asyncio.Queue(8)
    tasks = [asyncio.create_task(job(socket, inbox)) for job in (_listen, _work)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with suppress(WebSocketDisconnect):
            done.pop().result()
    finally:
        state.n_tabs -= 1
        for task in tasks:
            task.cancel()


async def _listen(socket: WebSocket, inbox: asyncio.Queue[str | bytes]) -> None:
    while (message := await socket.receive())["type"] != "websocket.disconnect":
        await inbox.put(message.get("text") or message.get("bytes") or "")


async def _work(socket: WebSocket, inbox: asyncio.Queue[str | bytes]) -> None:
    """Give the tab its messages and a slice of time, over and over. It computes off the event loop."""
    loop = asyncio.get_running_loop()

    def say_compiling() -> None:
        asyncio.run_coroutine_threadsafe(socket.send_bytes(wire.pack({"type": "compiling"})), loop)

    tab = Tab(say_compiling)
    while True:
        messages = []
        if (patience := tab.idle_seconds()) != 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    messages.append(await inbox.get())
        messages += [inbox.get_nowait() for _ in range(inbox.qsize())]
        for reply in await asyncio.to_thread(tab.work, messages):
            await socket.send_bytes(reply)
