"""`train`: the way to fit a network to arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from downslope import checks
from downslope.engine.compiler.linker import on_compile
from downslope.errors import DivergedError, InputError
from downslope.nn.history import History
from downslope.nn.losses import Loss, loss_for
from downslope.nn.network import Network
from downslope.nn.optimizers import Adam, Optimizer
from downslope.nn.recipe import Recipe, RowOrder
from downslope.nn.rules import Rule
from downslope.nn.run import Run
from downslope.nn.schedules import ScheduleFunction
from downslope.nn.sources import Examples
from downslope.nn.trainer import Callback, Trainer
from downslope.nn.windows import WindowedExamples, is_large_map

R = TypeVar("R", bound=Rule)
Validation = float | tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, ArrayLike]


def train(
    net: Network,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: Loss | str | None = None,
    optimizer: Optimizer | str | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    updates: int | None = None,
    seconds: float | None = None,
    shuffle: bool | RowOrder = True,
    seed: int | None = None,
    sample_weight: ArrayLike | None = None,
    schedule: ScheduleFunction | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    clip_norm: float | None = None,
    validation: Validation | None = None,
    patience: int | None = None,
    tolerance: float | None = None,
    target_loss: float | None = None,
    restore_best: bool | None = None,
    callbacks: Sequence[Callback] = (),
    record_updates: bool = False,
    progress: bool = False,
    resume: bool = False,
    threads: int | None = None,
) -> History:
    """Train a network by minibatch gradient descent, in place, and return the history.

    Args:
        X: Inputs of shape (rows, inputs). A C-contiguous array of the network's dtype is not copied.
            A memory-mapped one of over 128 MB is read, and shuffled, a window of that size at a time.
        y: Targets of shape (rows, outputs), or (rows,) for one output or for the classes of a softmax output.
        loss: By default cross-entropy for a sigmoid or softmax output, Poisson for exp, and else squared error.
        optimizer: By default `Adam()`.
        batch_size: By default 32.
        epochs, updates, seconds: The first limit to be reached ends the call. With none of them: 100 epochs.
        shuffle: True, False, or a function from the epoch, counted from 0, to that epoch's row numbers.
        seed: For shuffling, dropout and the validation split; 0 by default.
        schedule: A function from the epochs done, with their fraction, to a factor on the learning rate.
        l1, l2: The penalty l1 Σ|w| + ½ l2 Σw² on the weights, not the biases.
        clip_norm: Scale each batch's gradient down to at most this norm, over all parameters together.
        validation: `(X, y)`, `(X, y, sample_weight)`, or a share of the rows to hold out at random.
        patience: Stop after this many epochs in which the loss has not fallen by more than `tolerance`. That is the
            validation loss if there is one (early stopping), and else the training loss (convergence). Given only a
            tolerance, the patience is 10.
        target_loss: Stop after an epoch whose training loss is at most this.
        restore_best: End with the weights of the best epoch. It is on by default with validation and patience.
        callbacks: Functions of the history so far, called after each epoch. One that returns True stops training.
        record_updates: Keep the loss of every update in `history.update_loss`.
        progress: Show a progress bar on stderr.
        resume: Go on with the network's last run, for a further `epochs`, `updates` or `seconds`. The loss,
            optimizer, batch size and seed are that run's unless given; repeat the other arguments. The result equals
            an unbroken run.
        threads: The most threads to use; by default all that are allowed. It changes no bit of the result.

    Raises:
        DivergedError: The loss or a weight stopped being finite. The network then has the best weights so far if
            `restore_best` is on, and else those from before this call.
    """
    if not isinstance(net, Network):
        raise InputError(f"train needs a Network as its first argument, not {type(net).__name__}.")
    run = _run_to_resume(net) if resume else None
    if patience is None and tolerance is not None:
        patience = 10
    earlier = {**run.remembered, "optimizer": run.optimizer} if run else {}
    recipe = Recipe(
        loss=_chosen(Loss, loss, earlier.get("loss")) or loss_for(net.output, None),
        optimizer=_chosen(Optimizer, optimizer, earlier.get("optimizer")) or Adam(),
        batch_size=earlier.get("batch_size", 32) if batch_size is None else batch_size,
        shuffle=shuffle,
        seed=seed if seed is not None else run.seed if run else 0,
        schedule=schedule,
        l1=l1,
        l2=l2,
        clip_norm=clip_norm,
        patience=patience,
        tolerance=tolerance or 0.0,
        target_loss=target_loss,
        restore_best=bool(validation is not None and patience if restore_best is None else restore_best),
        record_updates=record_updates,
        threads=threads,
    )
    recipe.optimizer.check_use(net.dtype, schedule is not None)
    limits = _limits(epochs, updates, seconds)
    if callable(callbacks) or not all(map(callable, callbacks := list(callbacks))):
        raise InputError(f"callbacks must be a list of functions, not {callbacks!r}.")
    for name, array in net.parameters.items():
        if not np.isfinite(array).all():
            raise InputError(f"The network's {name} are not all finite. Assign new ones, or call reset().")
    data, held_out = _split(net, _examples(net, recipe, X, y, sample_weight), validation, recipe)
    with progress_bar(run, *limits) if progress else nullcontext() as watch:
        trainer = Trainer(net, recipe, data, held_out, run)
        net.run = trainer.run
        _remember(net.run, recipe, held_out or data)
        try:
            return trainer.train(*limits, callbacks, watch)
        except DivergedError:
            net.run = None  # The optimizer's memory is as ruined as the weights were.
            raise


def _run_to_resume(net: Network) -> Run:
    if net.run is None:
        raise InputError(
            "This network has no run to resume. Train it first; to resume from a file, save with checkpoint=True."
        )
    return net.run


def _chosen(family: type[R], given: R | str | None, earlier: Mapping[str, Any] | None) -> R | None:
    if given is not None:
        return family.resolve(given)
    if earlier is not None and earlier["custom"]:
        raise InputError(
            f"This run used your own {family.__name__.lower()}, {earlier['name']}. Pass it again to resume."
        )
    return None if earlier is None else family.restore(earlier)


def _remember(run: Run, recipe: Recipe, watched: Examples) -> None:
    """The best epoch so far counts only as long as the loss, and the rows that it is measured on, stay the same."""
    now = {"loss": recipe.loss.describe(), "watched": watched.digest()}
    if any(run.remembered.get(name) != value for name, value in now.items()):
        run.forget_best()
    run.remembered = {**now, "batch_size": int(recipe.batch_size)}
    run.optimizer, run.seed = recipe.optimizer.describe(), int(recipe.seed)


def _limits(
    epochs: int | None, updates: int | None, seconds: float | None
) -> tuple[int | None, int | None, float | None]:
    if epochs is None and updates is None and seconds is None:
        return 100, None, None
    return (
        None if epochs is None else checks.whole("epochs", epochs),
        None if updates is None else checks.whole("updates", updates),
        None if seconds is None else checks.number("seconds", seconds, above=0),
    )


def _examples(net: Network, recipe: Recipe, X: Any, y: Any, weights: Any, role: str = "") -> Examples:
    if is_large_map(X) and not callable(recipe.shuffle):
        return WindowedExamples(net, recipe.loss, X, y, weights, role)
    return net.examples(X, y, recipe.loss, weights, role)


def _split(
    net: Network, data: Examples, validation: Validation | None, recipe: Recipe
) -> tuple[Examples, Examples | None]:
    if validation is None:
        return data, None
    if isinstance(validation, tuple | list) and len(validation) in (2, 3):
        X, y, weights = (*validation, None)[:3]
        return data, _examples(net, recipe, X, y, weights, role="validation ")
    if not isinstance(validation, Real):
        raise InputError("validation must be (X, y), (X, y, sample_weight) or a share of the rows, such as 0.2.")
    n_held_out = round(checks.number("validation", validation, above=0, below=1) * len(data))
    if not 0 < n_held_out < len(data):
        raise InputError(f"validation={validation} of {len(data)} rows leaves no rows for training or for validation.")
    if isinstance(data, WindowedExamples):
        return data.split(n_held_out / len(data), recipe.seed)
    order = np.random.default_rng(recipe.seed).permutation(len(data))
    return replace(data, rows=np.sort(order[n_held_out:])), replace(data, rows=np.sort(order[:n_held_out]))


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
