"""A view: a run, and the route that has led to it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic

from downslope.errors import InputError
from downslope.playground import links
from downslope.playground.links import MAX_CHANGES, Leg, Route, S
from downslope.playground.wire import Message


@dataclass(frozen=True)
class Stop(Generic[S]):
    """Why a run has paused. The remedy is a button: its label, and the route from whose end it plays on."""

    text: str
    remedy: tuple[str, Route[S]] | None = None


class QuestionError(InputError):
    """Input that can be read in several ways. Each answer is a button: its label, and the route that it opens."""

    def __init__(self, text: str, answers: Mapping[str, Route[Any]]) -> None:
        super().__init__(text)
        self.answers = answers


class View(ABC, Generic[S]):
    """Starting again replaces attributes and changes none in place, so a shallow copy keeps the run that it ends."""

    run: Any
    """What `begin` makes. It counts its `steps`, and says whether it `is_over`."""
    step_noun = "step"

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.remarks: tuple[str, ...] = ()
        """Things to tell the user, once."""
        self.has_stopped = False
        """Whether something has happened that `explain` has yet to tell."""
        self._past: Route[S] = ()
        self._edits: Mapping[str, float] = {}
        """Those of the present leg."""
        self._goal: Route[S] = ()
        self._ahead: Route[S] = ()
        self._restart(settings)

    # What each view has of its own

    @abstractmethod
    def begin(self) -> None:
        """Make a run at step 0, or raise `InputError` if the settings cannot be used."""

    @abstractmethod
    def advance(self, most: int) -> None:
        """Take from 1 to `most` steps of a run that is not over. Set `has_stopped` if it or a part of it stops."""

    @abstractmethod
    def explain(self) -> Stop[S]:
        """The latest stop."""

    @abstractmethod
    def scene(self) -> Message:
        """What changes only with the settings."""

    @abstractmethod
    def frame(self) -> Message:
        """What changes from step to step."""

    def scene_key(self) -> object:
        """When this changes in the course of a run, so does the scene."""
        return self.settings

    def apply(self, key: str, value: float) -> bool:
        """Set a number inside the run by hand. Returns whether the run has one of that name."""
        return False

    def animate(self, seconds: float) -> bool:
        """Move whatever runs in real time, whatever the speed. Returns whether there is something new to show."""
        return False

    def step(self) -> None:
        self.advance(1)

    @property
    def is_watching(self) -> bool:
        """Whether Play and Step only animate, and leave the run where it is."""
        return False

    def act(self, message: Message) -> list[Message]:
        """Obey a command of this view's own, and return the replies."""
        raise InputError(f'This view has no command "{str(message.get("do"))[:40]}".')

    # The way here

    def legs(self) -> Route[S]:
        """Of this run, so far."""
        return (*self._past, Leg(self.settings, self._edits, self.run.steps))

    def route(self) -> Route[S]:
        """All that the view holds or, while it is following a route, will hold."""
        return self._goal if self._ahead else self.legs()

    def query(self) -> str:
        return links.write(self.route(), self.settings)

    # Changes

    def adopt(self, settings: S) -> None:
        """Go on or start again under these settings."""
        if settings.shown_as(self.settings) != self.settings:
            self.halt()
            if not settings.can_follow(self.settings):
                self._restart(settings, self.legs()[0].edits)
                return
            self._end_leg()
        self.settings = settings

    def edit(self, key: str, value: float) -> None:
        self.halt()
        self._end_leg()
        if not self.apply(key, value):
            raise InputError("This network has no such weight.")
        self._edits = {**self._edits, key: value}

    def reset(self) -> None:
        """Back to step 0, with the edits that were made there. From step 0, without them."""
        self.halt()
        self._restart(self.settings, self.legs()[0].edits if self.run.steps else {})

    def _restart(self, settings: S, edits: Mapping[str, float] | None = None) -> None:
        earlier, self.settings = self.settings, settings
        try:
            self.begin()
        except InputError:
            self.settings = earlier
            raise
        self.has_stopped, self._past = False, ()
        self._edits = {key: value for key, value in (edits or {}).items() if self.apply(key, value)}

    def _end_leg(self) -> None:
        """Before a change. All the changes at one step belong to one leg."""
        if sum(1 + len(leg.edits) for leg in self.legs()) > MAX_CHANGES:
            raise InputError(f"This run has had {MAX_CHANGES} changes, which is the limit. Reset it.")
        if self.run.steps > (self._past[-1].end if self._past else 0):
            self._past, self._edits = self.legs(), {}

    # Following a route

    @property
    def is_travelling(self) -> bool:
        return bool(self._ahead)

    def follow(self, route: Route[S]) -> None:
        """Set out from step 0. `travel` takes the steps."""
        self.halt()
        self._restart(route[0].settings.shown_as(self.settings))
        self._enter(route[0])
        self._head_for(route)

    def open(self, route: Route[S]) -> None:
        """Put a link in the place of all that the view holds."""
        self.settings = self.settings.shown_as(route[-1].settings)
        self.follow(route)

    def go_to(self, step: int) -> None:
        """Forward under the present settings, or back to how the run was at that step."""
        self.halt()
        *before, last = self.legs()[: 1 + sum(leg.end <= step for leg in self._past)]
        if step < self.run.steps:
            self.follow((*before, replace(last, end=step)))
        else:
            self._head_for((replace(last, end=step),))

    def _head_for(self, ahead: Route[S]) -> None:
        """The first leg is the one that the run is in."""
        self._goal, self._ahead = (*self.route()[:-1], *ahead), ahead
        self._pass_ends()

    def travel(self, most: int) -> None:
        self.advance(min(most, self._ahead[0].end - self.run.steps))
        self._pass_ends()

    def halt(self) -> None:
        """Give up the rest of the route."""
        self._ahead = ()

    def _pass_ends(self) -> None:
        while self._ahead and (self.run.steps >= self._ahead[0].end or self.run.is_over):
            self._ahead = self._ahead[1:]
            if self._ahead:
                self._enter(self._ahead[0])

    def _enter(self, leg: Leg[S]) -> None:
        settings = leg.settings.shown_as(self.settings)
        if not settings.can_follow(self.settings):
            self._restart(settings)
        if leg.end < self.run.steps:  # Even now, since a view may have taken up a run that it kept.
            self._restart(settings)
        self._end_leg()
        self.settings = settings
        made = {key: value for key, value in leg.edits.items() if self.apply(key, value)}
        self._edits = {**self._edits, **made}
        self.has_stopped &= self.run.is_over  # A stop that the route goes on from needs no telling.
        for key in sorted(leg.edits.keys() - made.keys())[:3]:
            self.remarks += (f'The link\'s "{key}" was left out. This network has no such weight.',)
