"""What a tab needs from a view."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from downslope.errors import InputError
from downslope.playground.controls import Settings
from downslope.playground.wire import Message

S = TypeVar("S", bound=Settings)


@dataclass
class Halt(Exception):
    """A reason to pause. A remedy is a button: its "label", and the "settings" with which it plays again."""

    text: str
    remedy: Message | None = None


class View(ABC, Generic[S]):
    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.restart()

    def adopt(self, settings: S) -> None:
        """Go on or start again under these settings. On an error the earlier ones stay."""
        earlier, self.settings = self.settings, settings
        try:
            if self.settings.can_follow(earlier):
                self.follow(earlier)
            else:
                self.restart()
        except InputError:
            self.settings = earlier
            raise

    @abstractmethod
    def restart(self) -> None:
        """Go back to step 0. If the settings cannot be used, raise `InputError` and change nothing."""

    def follow(self, earlier: S) -> None:
        """Go on, after a change of live settings."""

    def prepare(self) -> None:
        """Get ready to take steps after a pause."""

    @abstractmethod
    def advance(self, most: int) -> int:
        """Take from 1 to `most` steps and return how many, or raise `Halt`."""

    def animate(self, seconds: float) -> bool:
        """Move whatever runs in real time, whatever the speed. Returns whether there is something new to show."""
        return False

    def act(self, message: Message) -> list[Message]:
        """Obey a command of this view's own, and return the replies."""
        raise InputError(f'This view has no command "{str(message.get("do"))[:40]}".')

    @abstractmethod
    def scene(self) -> Message:
        """What changes only with the settings."""

    @abstractmethod
    def frame(self) -> Message:
        """What changes from step to step."""
