import pytest

from downslope.engine.lowering import reuse
from downslope.engine.runtime.team import Pacer


@pytest.fixture
def always_together(monkeypatch):
    """Small test networks would mostly be found quicker alone. This makes every burst use the team."""
    teams = []

    def pacer(self, team, cycles, **_):
        start(self, team, cycles, start_together=True)
        teams.append(team)

    monkeypatch.setattr(reuse, "_idle", [])  # Kept plans bring their own pacers.
    start = Pacer.__init__
    monkeypatch.setattr(Pacer, "__init__", pacer)
    monkeypatch.setattr(Pacer, "_reckon", lambda self: None)
    return teams
