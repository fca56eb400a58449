"""The `downslope` command. Each command is the function of its own name in its own module.

Those modules import nothing heavy at the top, so that `--help` is quick.
"""

from collections.abc import Sequence
from importlib import import_module

import typer

from downslope.cli.frame import run

COMMANDS = [
    "fit",
    "predict",
    "evaluate",
    "export",
    "sweep",
    "dqn",
    "ppo",
    "sac",
    "play",
    "reproduce",
    "playground",
]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit."""
    app = typer.Typer(
        help="Train dense neural networks on a CPU.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback(invoke_without_command=True)(_options)
    for name in COMMANDS:
        app.command(no_args_is_help=False)(getattr(import_module(f"downslope.cli.{name}"), name))
    run(lambda: app(args=arguments, prog_name="downslope", windows_expand_args=False))


def _options(version: bool = typer.Option(False, "--version", help="Print the version and exit.")) -> None:
    if version:
        from importlib.metadata import version as version_of

        print(f"downslope {version_of('downslope')}")
        raise typer.Exit
