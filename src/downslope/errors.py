"""The errors that Downslope raises on purpose. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class DownslopeError(Exception):
    """The base of every error below."""


class InputError(DownslopeError, ValueError):
    """Data or settings that cannot be used."""


class TooLargeError(InputError, MemoryError):
    """A job that would not fit in this machine's memory."""


class ModelFileError(InputError):
    """A model file that is damaged, foreign or from a newer release."""


class OutputError(DownslopeError, OSError):
    """A file that cannot be written."""


class RuleError(DownslopeError):
    """A user's own function that cannot be compiled."""


class DivergedError(DownslopeError, FloatingPointError):
    """The loss or a weight stopped being a finite number."""


class BusyError(DownslopeError, RuntimeError):
    """A model that another thread is training, or is using while this one would train it."""


class ClusterError(DownslopeError):
    """A Dask cluster that cannot be reached or cannot do the work."""


class DataWarning(UserWarning):
    """Data that could be used, but may not be what its owner thinks."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest choice, or else the first twenty."""
    known = list(choices)
    close = get_close_matches(name, known, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(known[:20])}{', ...' if len(known) > 20 else '.'}"


def require_extra(what: str, package: str) -> None:
    if find_spec(package) is None:
        raise DownslopeError(f"{what} needs the {package} package. Install it with: pip install {package}")
