"""The playground's views, by their names in a link."""

from collections.abc import Callable
from typing import Any

from downslope.playground.views.landscape import LandscapeView
from downslope.playground.views.network import NetworkView
from downslope.playground.views.reinforcement import ReinforcementView
from downslope.playground.views.view import View

VIEWS: dict[str, Callable[[], View[Any]]] = {
    "network": NetworkView,
    "landscape": LandscapeView,
    "reinforcement": ReinforcementView,
}
