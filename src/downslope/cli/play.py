"""`downslope play`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from downslope.cli import environments
from downslope.cli.frame import claim, compile_notice, show, show_json
from downslope.file_kinds import GIF
from downslope.files import Output


def play(
    agent: Annotated[Path, Argument(metavar="AGENT", help="A file from `downslope dqn`, `ppo` or `sac`.")],
    gif: Annotated[Path | None, Option(metavar="FILE", help="Record an episode.")] = None,
    episodes: Annotated[int, Option(metavar="N", min=1, help="How many to score.")] = 100,
    seed: Annotated[int, Option(metavar="N", min=0, help="Picks the episodes.")] = 0,
    env: Annotated[str | None, Option("--env", metavar="ENV", help=f"Play here instead. {environments.HELP}")] = None,
    json: Annotated[bool, Option("--json", help="Print each episode's return and length as JSON.")] = False,
) -> None:
    """Score an agent on fresh episodes, and record one as a GIF."""
    claim([Output(gif, GIF)] if gif else [], [agent, *environments.files_of(env)])
    player = environments.load_agent(agent)
    with environments.plain_messages(), compile_notice(), player:
        source = environments.environment(env) if env else None
        if source is not None:
            player.attach(source)
        score = player.evaluate(episodes, seed=seed, env=source)
        if gif:
            player.record(gif, seed=seed)
    if json:
        show_json({"env": player.env_name, "mean": score.mean, "standard_error": score.error, **score.describe()})
        return
    show(f"{player.env_name}: {score}, from {score.returns.min():,.4g} to {score.returns.max():,.4g}.")
    if gif:
        show(f"Saved {gif}.")
