"""Progress bars, in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

from downslope.engine.compiler.linker import on_compile
from downslope.training.base import Callback
from downslope.training.history import History
from downslope.training.run import Run


@contextmanager
def progress_bar(run: Run | None, epochs: int | None, updates: int | None, seconds: float | None) -> Iterator[Callback]:
    start = (run.progress.epoch, run.progress.update, run.seconds) if run else (0, 0, 0.0)
    with live_bar() as update:

        def watch(history: History) -> None:
            now = history.n_epochs, history.n_updates, history.seconds
            limits = zip(now, start, (epochs, updates, seconds), strict=True)
            share = max((reached - began) / limit for reached, began, limit in limits if limit)
            update(completed=share, description=f"Epoch {len(history.loss):,}, loss {history.loss[-1]:.4g}")

        with on_compile(lambda: update(description="Compiling for this CPU, once")):
            yield watch
        update(completed=1)


@contextmanager
def live_bar() -> Iterator[Callable[..., None]]:
    """Yields a function that updates the bar. Rich would need ipywidgets in a notebook, so there we redraw it."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(console=console, redirect_stdout=False)
    task = bar.add_task("Training", total=1)
    output = None
    if console.is_jupyter:
        output = import_module("IPython.display").display(bar.make_tasks_table(bar.tasks), display_id=True)

    def update(**changes: Any) -> None:
        bar.update(task, **changes)
        if output is not None:
            output.update(bar.make_tasks_table(bar.tasks))

    with nullcontext() if console.is_jupyter else bar:
        yield update
