"""One browser tab: its views, its clock, and the answers to its messages. Nothing here is shared between tabs."""

import copy
import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from downslope.engine.compiler.linker import on_compile
from downslope.errors import DownslopeError, InputError
from downslope.playground import links, wire
from downslope.playground.controls import FULL_SPEED, Choice
from downslope.playground.views import VIEWS
from downslope.playground.views.view import QuestionError, View
from downslope.playground.wire import Message

FRAME_SECONDS = 1 / 60
_MOST_UNSEEN = 2  # frames on their way. A hidden tab draws none, so its training rests.
_MOST_SHELVED = 4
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
        self._shelf: deque[View[Any]] = deque(maxlen=_MOST_SHELVED)
        """Views as they were when their runs were ended. A link to one need not be followed step by step."""
        self._name = ""
        self._replies: list[Message] = []
        self._answered = 0  # the number of the last command, by which the page knows that a reply is up to date
        self._is_playing = self._needs_scene = self._needs_frame = False
        self._shown: object = None  # the key of the last scene
        self._n_unseen = 0
        self._clock = perf_counter()
        self._owed = 0.0  # steps
        self._stride = _Stride()

    @property
    def view(self) -> View[Any]:
        if not self._name:
            raise InputError("The page must open a view first.")
        return self._views[self._name]

    @property
    def _is_moving(self) -> bool:
        return self._is_playing or (bool(self._name) and self.view.is_travelling)

    def idle_seconds(self) -> float | None:
        """How long `work` can wait if no message comes. None is for ever."""
        if not self._is_moving or self._n_unseen >= _MOST_UNSEEN:
            return None
        return max(0, self._clock + FRAME_SECONDS - perf_counter())

    def work(self, messages: Iterable[str | bytes]) -> list[bytes]:
        """Obey the messages, train for a frame's time if one is due, and return the replies."""
        with on_compile(self._say_compiling):
            for message in messages:
                with self._reporting():
                    self._obey(wire.unpack(message))
            if self._name:
                with self._reporting():
                    if self.idle_seconds() == 0:
                        self._play()
                    self._tell()
                with self._reporting():
                    self._show()
        replies, self._replies = self._replies, []
        return [wire.pack(reply) for reply in replies]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turn whatever goes wrong into a message on the page."""
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, DownslopeError)
            if not is_expected:
                logging.getLogger(__name__).exception("The playground met an error.")
            if self._name and (self.view.is_travelling or not isinstance(error, InputError)):
                self._is_playing = False
                self.view.halt()
            self._needs_scene = is_expected  # It puts the controls back.
            text = str(error) if is_expected else f"Something went wrong: {error!r}"
            asked = error.answers if isinstance(error, QuestionError) else {}
            answers = [self._button(*answer) for answer in asked.items()]
            self._replies.append({"type": "notice", "text": text, "isError": not answers, "answers": answers})

    # Commands

    def _obey(self, message: Message) -> None:
        command = message.get("do")
        if command == "seen":
            self._n_unseen = max(0, self._n_unseen - 1)
            return
        self._needs_frame = True
        if isinstance(message.get("id"), int):
            self._answered = message["id"]
        by = str(message.get("by", ""))[:20]
        if message.get("view", self._name) != self._name:  # A control was used while its view was being left.
            return
        if command == "open":
            self._open(str(message.get("link", "")), str(message.get("saved", "")), by)
            return
        with self._undoable(by):
            self._change(command, message)
        if command == "step" and not self.view.has_stopped:
            self.view.step()

    def _change(self, command: object, message: Message) -> None:
        view = self.view
        self._needs_scene |= command not in ("play", "pause", "step")
        if command in ("pause", "step", "reset", "go"):
            self._is_playing = False
            view.halt()
        match command:
            case "set":
                view.adopt(view.settings.changed(message.get("settings")))
            case "play":
                self._is_playing, self._owed, self._clock = True, 1, perf_counter() - FRAME_SECONDS
            case "step":
                view.has_stopped = view.run.is_over and not view.is_watching
            case "reset":
                view.reset()
            case "go":
                view.go_to(int(links.STEPS.checked(f"The {view.step_noun}", message.get("step"))))
            case "pause":
                pass
            case _:
                self._replies += view.act(message)

    def _open(self, link: str, saved: str, by: str) -> None:
        """Follow a link such as "network?data=blobs". With no "?", the view is as it was left.

        The page has `saved` the link at which it left that view, in case that was before a reload.
        """
        name, has_query, query = link.partition("?")
        name = name.strip("/ ").lower()
        self._name = name if name in VIEWS else self._name or next(iter(VIEWS))
        self._is_playing, self._needs_scene = False, True
        if self._name not in self._views:
            self._views[self._name] = VIEWS[self._name]()
            self._follow(saved.partition("?")[2] if saved else query if name == self._name else "")
            has_query = has_query and saved
        _VIEW_NAMES.checked("The view", name or self._name)
        if has_query:
            with self._undoable(by):
                self._follow(query)

    def _follow(self, query: str) -> None:
        view = self.view
        route, complaints = links.read(query, type(view.settings)())
        query = links.write(route, route[-1].settings)
        kept = [each for each in self._shelf if type(each) is type(view) and each.query() == query]
        if view.query() != query:
            if kept:
                self._shelf.remove(kept[0])
                self._views[self._name] = kept[0]
            else:
                view.open(route)
        self.view.remarks += tuple(complaints)

    @contextmanager
    def _undoable(self, by: str) -> Iterator[None]:
        """The one place where work can end. If the route changes, the page gets the link that leads back.

        `by` is the page's word for what the user did. The rest of a "drag" is undone with its beginning.
        After an error the view is as it was.
        """
        before, route, link = copy.copy(self.view), self.view.route(), self._link(self.view.query())
        try:
            yield
        except InputError:
            self._views[self._name] = before
            raise
        if by != "drag" and links.write(self.view.route(), before.settings) != links.write(route, before.settings):
            n_ended = 0 if self.view.run is before.run else before.run.steps
            if n_ended:
                self._shelf.append(before)
            self._replies.append({"type": "left", "view": self._name, "link": link, "steps": n_ended, "by": by})

    def _link(self, query: str) -> str:
        return f"{self._name}?{query}"

    def _button(self, label: str, route: links.Route[Any]) -> Message:
        return {"label": label, "link": self._link(links.write(route, self.view.settings))}

    # Time

    def _play(self) -> None:
        """Take the steps that the speed calls for, or as many as fit in a frame. A route is followed at full speed."""
        view, now, is_travelling = self.view, perf_counter(), self.view.is_travelling
        elapsed, self._clock = min(now - self._clock, 0.1), now
        if not is_travelling:
            self._needs_frame |= view.animate(elapsed)
            if view.is_watching:
                return
            view.has_stopped = view.run.is_over
        speed = FULL_SPEED if is_travelling else view.settings.speed
        self._owed = self._owed % 1 + min(self._owed // 1, 1) + speed * elapsed
        while self._owed >= 1 and perf_counter() < now + FRAME_SECONDS / 2:
            if not (view.is_travelling if is_travelling else not view.has_stopped):
                break
            began, run, first = perf_counter(), view.run, view.run.steps
            (view.travel if is_travelling else view.advance)(int(min(self._owed, self._stride.n_steps)))
            self._stride.record(run.steps - first, perf_counter() - began)
            self._owed -= run.steps - first
            self._needs_frame = True
        if is_travelling and self._is_playing:
            view.has_stopped = False  # What stopped on the way to a remedy's end has been told before.

    # Replies

    def _tell(self) -> None:
        """The view's remarks and, once it is no longer following a route, why it has stopped."""
        view = self.view
        texts, view.remarks = view.remarks, ()
        notice: Message = {}
        if view.has_stopped and not view.is_travelling:
            view.has_stopped = self._is_playing = False
            self._needs_frame = True
            stop = view.explain()
            texts += (stop.text,)
            if stop.remedy:
                notice["remedy"] = self._button(*stop.remedy)
        if texts:
            self._replies.append({"type": "notice", "text": " ".join(dict.fromkeys(texts)), **notice})

    def _show(self) -> None:
        view, needs_frame = self.view, self._needs_frame
        needs_scene = self._needs_scene or view.scene_key() != self._shown
        self._needs_scene = self._needs_frame = False
        about = {"view": self._name, "answered": self._answered}
        if needs_scene:
            self._shown, self._stride = view.scene_key(), _Stride()  # A step may now cost 1,000 times as much.
            settings = {"settings": vars(view.settings), "controls": view.settings.describe()}
            self._replies.append({"type": "scene", **about, **settings, "noun": view.step_noun, **view.scene()})
        if needs_scene or needs_frame:
            state: Message = {"isPlaying": self._is_moving, "steps": view.run.steps}
            state["goal"] = view.route()[-1].end if view.is_travelling else None
            self._replies.append({"type": "frame", **about, **state, "link": self._link(view.query()), **view.frame()})
            self._n_unseen += 1
