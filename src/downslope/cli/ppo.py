"""`downslope ppo`"""

from downslope.cli.agents import command

ppo = command("ppo", "any task by proximal policy optimization")
