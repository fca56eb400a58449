"""One browser tab: its views, its clock, and the answers to its messages. Nothing here is shared between tabs."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from downslope.engine.compiler.linker import on_compile
from downslope.errors import DownslopeError, InputError
from downslope.playground import wire
from downslope.playground.controls import Choice
from downslope.playground.views import VIEWS
from downslope.playground.views.view import Halt, View
from downslope.playground.wire import Message

FRAME_SECONDS = 1 / 60
_MOST_UNSEEN = 2  # frames on their way. A hidden tab draws none, so its training rests.
_VIEW_NAMES = Choice({name: name for name in VIEWS})


class _Stride:
    """How many steps to ask for at once: about half a frame's worth."""

    def __init__(self) -> None:
        self.n_steps = 1
        self._shortest = self._seconds_a_step = math.inf

    def record(self, n_steps: int, seconds: float) -> None:
        # A call has a fixed cost too. Where that fills the frame, taking fewer steps would gain nothing.
        # It changes with the machine's load, so it is measured afresh whenever the stride is down to one step.
        self._shortest = seconds if n_steps == 1 else min(self._shortest, seconds)
        allowed = max(FRAME_SECONDS / 2, 2 * self._shortest)
        # One slow call may only have waited for the processor, so the estimate rises little by little.
        self._seconds_a_step = min(max(seconds, 1e-6) / max(n_steps, 1), 1.05 * self._seconds_a_step)
        self.n_steps = max(1, round(allowed / self._seconds_a_step))


class Tab:
    def __init__(self, say_compiling: Callable[[], None] = lambda: None) -> None:
        self._say_compiling = say_compiling
        self._views: dict[str, View[Any]] = {}
        self._name = ""
        self._replies: list[Message] = []
        self._answered = 0  # the number of the last command, by which the page knows that a reply is up to date
        self._is_playing = self._needs_scene = self._needs_frame = False
        self._n_unseen = 0
        self._clock = perf_counter()
        self._owed = 0.0  # steps
        self._stride = _Stride()

    @property
    def view(self) -> View[Any]:
        if not self._name:
            raise InputError("The page must open a view first.")
        return self._views[self._name]

    def idle_seconds(self) -> float | None:
        """How long `work` can wait if no message comes. None is for ever."""
        if not self._is_playing or self._n_unseen >= _MOST_UNSEEN:
            return None
        return max(0, self._clock + FRAME_SECONDS - perf_counter())

    def work(self, messages: Iterable[str | bytes]) -> list[bytes]:
        """Obey the messages, train for a frame's time if one is due, and return the replies."""
        with on_compile(self._say_compiling):
            for message in messages:
                with self._reporting():
                    self._obey(wire.unpack(message))
            if self.idle_seconds() == 0:
                self._is_playing = False  # It stays so after any error.
                with self._reporting():
                    self._play()
                    self._is_playing = True
            if self._name:
                with self._reporting():
                    self._show()
        replies, self._replies = self._replies, []
        return [wire.pack(reply) for reply in replies]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turn whatever goes wrong into a message on the page."""
        try:
            yield
        except Halt as halt:
            self._is_playing, self._needs_frame = False, True
            self._replies.append({"type": "notice", "text": halt.text, "remedy": halt.remedy})
        except DownslopeError as error:
            self._needs_scene = True  # It puts the controls back.
            self._replies.append({"type": "notice", "text": str(error), "isError": True})
        except Exception as error:
            logging.getLogger(__name__).exception("The playground met an error.")
            self._is_playing = False
            self._replies.append({"type": "notice", "text": f"Something went wrong: {error!r}", "isError": True})

    def _obey(self, message: Message) -> None:
        command = message.get("do")
        if command == "seen":
            self._n_unseen = max(0, self._n_unseen - 1)
            return
        self._needs_frame = True
        if isinstance(message.get("id"), int):
            self._answered = message["id"]
        match command:
            case "open":
                self._open(str(message.get("link", "")))
            case "set":
                self._needs_scene = True
                self.view.adopt(self.view.settings.changed(message.get("settings")))
            case "play":
                self.view.prepare()
                self._is_playing, self._owed, self._clock = True, 1, perf_counter() - FRAME_SECONDS
            case "pause":
                self._is_playing = False
            case "step":
                self._is_playing = False
                self.view.prepare()
                self.view.advance(1)
            case "reset":
                self._is_playing = False
                self.view.restart()
            case _:
                self._needs_scene = True
                self._replies += self.view.act(message)

    def _open(self, link: str) -> None:
        """Follow a link such as "network?data=blobs". With no "?", the view is as it was left."""
        name, has_settings, query = link.partition("?")
        self._name = name if name in VIEWS else self._name or next(iter(VIEWS))
        if self._name not in self._views:
            self._views[self._name] = VIEWS[self._name]()
        self._is_playing, self._needs_scene = False, True
        _VIEW_NAMES.checked("The view", name or self._name)
        if has_settings:
            self.view.adopt(self.view.settings.from_link(query))

    def _play(self) -> None:
        """Take the steps that the speed calls for, or as many as fit in a frame."""
        view, now = self.view, perf_counter()
        elapsed, self._clock = min(now - self._clock, 0.1), now
        self._owed = self._owed % 1 + min(self._owed // 1, 1) + view.settings.speed * elapsed
        self._needs_frame |= view.animate(elapsed)
        while self._owed >= 1 and perf_counter() < now + FRAME_SECONDS / 2:
            began = perf_counter()
            n_steps = view.advance(int(min(self._owed, self._stride.n_steps)))
            self._stride.record(n_steps, perf_counter() - began)
            self._owed -= n_steps
            self._needs_frame = True

    def _show(self) -> None:
        view, needs_scene, needs_frame = self.view, self._needs_scene, self._needs_frame
        self._needs_scene = self._needs_frame = False
        about = {"view": self._name, "answered": self._answered}
        if needs_scene:
            self._stride = _Stride()  # A step may now cost a thousand times as much.
            settings = {"settings": vars(view.settings), "controls": view.settings.describe()}
            link = f"{self._name}?{view.settings.to_link()}"
            self._replies.append({"type": "scene", **about, **settings, "link": link, **view.scene()})
        if needs_scene or needs_frame:
            self._replies.append({"type": "frame", **about, "isPlaying": self._is_playing, **view.frame()})
            self._n_unseen += 1
