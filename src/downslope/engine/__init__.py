"""Traces equations, lowers them to kernel calls, and replays those in compiled code.

The engine knows nothing of networks. It is the only place that sees a buffer, a vector, LLVM or an address.
"""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
