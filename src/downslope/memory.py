"""A check before large allocations."""

from downslope.errors import TooLargeError


def require_memory(n_bytes: int, what: str, advice: str) -> None:
    """Refuse an allocation that the system would grant on paper, and kill the process for later."""
    if n_bytes < 2**28:
        return
    import psutil

    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB are free. {advice}"
        )
