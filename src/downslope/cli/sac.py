"""`downslope sac`"""

from downslope.cli.agents import command

sac = command("sac", "a task with continuous actions by soft actor-critic")
