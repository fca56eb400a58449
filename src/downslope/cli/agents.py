"""What `downslope dqn`, `ppo` and `sac` do, which differ only in their algorithm."""

import ast
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from downslope.cli import environments
from downslope.cli.frame import claim, compile_notice, given, show, show_json, show_rows
from downslope.errors import InputError
from downslope.file_kinds import AGENT, EPISODE_LOG, PLOT, PLOT_METADATA
from downslope.files import Output, beside, replacing

if TYPE_CHECKING:
    from downslope.rl.runs.agent import Agent
    from downslope.rl.runs.seeds import Seeds


_NO_SETTINGS = "algorithm", "seed", "seeds", "preset", "env", "workers", "scheduler", "progress", "log", "tensorboard"


def _file(help: str) -> Any:
    return Option(metavar="FILE", help=help, rich_help_panel="Files")


def learn(
    context: Context,
    env: Annotated[str | None, Argument(metavar="ENV", help=environments.HELP)] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Run this many seeds, on all cores.")] = 1,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run them on this Dask cluster.")] = None,
    seed: Annotated[int | None, Option(metavar="N", min=0, help="The first seed; by default 0.")] = None,
    steps: Annotated[int | None, Option(metavar="N", min=1, help="The most steps; by default the budget.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any setting, such as hidden=64,64 or memory=None. Repeat it."),
    ] = None,
    preset: Annotated[bool, Option(help="Start from the environment's preset, if it has one.")] = True,
    json: Annotated[bool, Option("--json", help="Print the results and all settings as JSON.")] = False,
    out: Annotated[Path, _file("Where to save the agent; of many, the best.")] = Path("agent.safetensors"),
    plot: Annotated[Path | None, _file("The learning curves. With --seeds, by default a PNG beside the agent.")] = None,
    log: Annotated[Path | None, _file("A CSV row for each episode and evaluation.")] = None,
    tensorboard: Annotated[
        Path | None, Option(metavar="FOLDER", help="Log there for TensorBoard.", rich_help_panel="Files")
    ] = None,
    checkpoint: Annotated[Path | None, _file("Save here every 30 seconds, and when interrupted.")] = None,
    resume: Annotated[Path | None, _file("Go on from this agent or checkpoint.")] = None,
) -> None:
    from downslope.rl.runs.seeds import Seeds
    from downslope.rl.studies import learn_seeds, new_agent

    name = context.info_name or ""
    if env is None and resume is None:
        raise InputError(
            f"Name an environment, as in: downslope {name} {'Pendulum' if name == 'sac' else 'CartPole'}-v1"
        )
    if env is not None and env.endswith(".py"):
        raise InputError(f"Name the function or class that makes the environment, as in: downslope {name} {env}:make")
    if env is not None and env.endswith(".safetensors"):
        raise InputError(f"{env} is no environment. To go on with an agent, use: downslope {name} --resume {env}")
    if (seeds > 1 or scheduler is not None) and (resume or checkpoint):
        raise InputError(
            "--resume and --checkpoint are for one local agent, and cannot go with --seeds or --scheduler."
        )
    if resume and (changes or seed is not None or not preset):
        raise InputError("A resumed agent keeps its seed and settings. Leave out --set, --seed and --no-preset.")
    outputs = given(
        {"out": (out, AGENT), "checkpoint": (checkpoint, AGENT), "log": (log, EPISODE_LOG), "plot": (plot, PLOT)}
    )
    if seeds > 1 and not plot and (plot := beside(out, ".png")):
        outputs.append(Output(plot, PLOT, is_named=False, advice="Name the plot with --plot"))
    claim(outputs, environments.files_of(env))  # not `resume`, which an agent may bring up to date
    settings = {"algorithm": name, "preset": preset, **_settings(changes or []), **({"budget": steps} if steps else {})}
    first = seed or 0
    reports: dict[str, Any] = {"progress": sys.stderr.isatty(), "log": log, "tensorboard": tensorboard}
    with environments.plain_messages(), compile_notice():
        source = environments.environment(env) if env is not None else ""
        if seeds > 1 or scheduler is not None:
            runs = learn_seeds(source, range(first, first + seeds), scheduler=scheduler, **reports, **settings)
        else:
            agent = _resumed(resume, name) if resume else new_agent(source, seed=first, **settings)
            if resume and env:
                agent.attach(source)
            runs = Seeds([agent.learn(steps or _steps_left(agent), checkpoint=checkpoint, **reports)])
    runs.best.save(out)
    if plot:
        _save_plot(runs, plot)
    if json:
        about = {"env": runs.best.env_name, "goal": runs.results[0].goal, "settings": runs.best.settings.describe()}
        show_json({**about, "runs": runs.rows, "agent": str(out), "agent_seed": runs.best.seed})
    else:
        _show_results(runs, out, plot)


def command(name: str, help: str) -> Callable[..., None]:
    @wraps(learn)
    def own(*arguments: Any, **options: Any) -> None:
        learn(*arguments, **options)

    own.__name__, own.__doc__ = name, f"Learn {help}, until it is solved or the budget is spent, and save the agent."
    return own


def _settings(changes: list[str]) -> dict[str, Any]:
    words = {"none": None, "off": None, "true": True, "false": False}
    settings = {}
    for change in changes:
        name, equals, text = (part.strip() for part in change.partition("="))
        if not equals or name in _NO_SETTINGS:
            raise InputError(f'--set takes the name of a setting and its value, as in gamma=0.95, not "{change}".')
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            value = words.get(text.lower(), text)
        settings[name.replace("-", "_")] = value
    return settings


def _resumed(path: Path, name: str) -> "Agent":
    agent = environments.load_agent(path)
    if (own := type(agent).__name__.lower()) != name:
        raise InputError(f"{path} has learned by {own.upper()}. To go on with it, use: downslope {own} --resume {path}")
    return agent


def _steps_left(agent: "Agent") -> int:
    """An interrupted run finishes its own budget."""
    budget: int = agent.settings.budget
    return budget - agent.steps if agent.steps < budget else budget


def _save_plot(runs: "Seeds[Any]", path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    runs.plot(figure.add_subplot())
    with replacing(path, PLOT) as file:
        figure.savefig(file, format=path.suffix[1:].lower() or "png", dpi=130, metadata=PLOT_METADATA)


def _show_results(runs: "Seeds[Any]", out: Path, plot: Path | None) -> None:
    best, is_single = runs.best, len(runs.agents) == 1
    if not is_single:
        rows = [("seed", "score", "steps", "seconds", "solved")]
        for agent, result in zip(runs.agents, runs.results, strict=True):
            score = f"{result.score.mean:,.2f}" if result.score else "-"
            solved = "-" if result.goal is None or result.score is None else "yes" if result.solved else "no"
            rows.append((str(agent.seed), score, f"{result.steps:,}", f"{result.seconds:.2f}", solved))
        show_rows(rows, numeric=True)
    show(f"{best.env_name}: {best.result if is_single else runs}")
    show(f"Saved {out}{'' if is_single else f' (seed {best.seed})'}{f' and {plot}' if plot else ''}.")
