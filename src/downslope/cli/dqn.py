"""`downslope dqn`"""

from downslope.cli.agents import command

dqn = command("dqn", "a task with discrete actions by deep Q-learning")
