"""A local page on which to watch networks, optimizers and agents learn."""

from downslope.playground.server import Playground, start

__all__ = ["Playground", "start"]
