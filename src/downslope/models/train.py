"""`train`: the way to fit a model to arrays."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from downslope import checks
from downslope.errors import DivergedError, InputError
from downslope.models.model import Model
from downslope.nn.curvature import FullBatchOptimizer
from downslope.nn.losses import Loss
from downslope.nn.optimizers import Adam, Optimizer
from downslope.nn.rules import Rule
from downslope.nn.schedules import ScheduleFunction
from downslope.sharing import changing
from downslope.training.base import BaseTrainer, Callback
from downslope.training.curvature.trainer import CurvatureTrainer, check_recipe
from downslope.training.examples import Examples
from downslope.training.history import History
from downslope.training.progress import progress_bar
from downslope.training.recipe import Recipe, RowOrder
from downslope.training.run import Run
from downslope.training.trainer import Trainer
from downslope.training.windows import WindowedExamples

R = TypeVar("R", bound=Rule)
Validation = float | tuple[Any, Any] | tuple[Any, Any, ArrayLike]


def train(
    net: Model,
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    optimizer: Optimizer | str | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    updates: int | None = None,
    seconds: float | None = None,
    shuffle: bool | RowOrder = True,
    seed: int | None = None,
    sample_weight: ArrayLike | None = None,
    output_weights: Any = None,
    frozen: Any = None,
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
    metrics: Any = (),
    record_updates: bool = False,
    record_gradients: bool = False,
    progress: bool = False,
    resume: bool = False,
    threads: int | None = None,
    precision: str = "full",
) -> History:
    """Train a network or any other model, in place, and return the history.

    Args:
        X: Inputs of shape (rows, inputs). A C-contiguous array of the network's dtype is not copied.
            A memory-mapped one of over 128 MB is read, and shuffled, a window of that size at a time.
        y: Targets of shape (rows, outputs), or (rows,) for one output or for the classes of a softmax output.
            Among several targets, NaN is a missing one. For a model with several inputs or outputs, X and y are
            lists or dicts.
        loss: A name, a `Loss`, or a function of the traced outputs and targets; or one for each of several outputs.
            By default cross-entropy for a sigmoid or softmax output, Poisson for exp, and else squared error.
        optimizer: By default `Adam()`. `LevenbergMarquardt()` and `LBFGS()` take all the rows at each step, and an
            epoch is then one step. They have no use for `batch_size`, `shuffle`, `schedule`, `l1` and `clip_norm`.
        batch_size: By default 32.
        epochs, updates, seconds: The first limit to be reached ends the call. With none of them: 100 epochs.
        shuffle: True, False, or a function from the epoch, counted from 0, to that epoch's row numbers.
        seed: For shuffling, dropout and the validation split; 0 by default.
        sample_weight: One number for each row, or a column of them for each output.
        output_weights: A factor on each output's loss.
        frozen: Layers, their names, the names of parameters, or models used as layers, which are to stay as they are.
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
        metrics: Names, such as "accuracy", or functions like a loss, for `history.metrics` and `.validation_metrics`.
        record_updates: Keep the loss of every update in `history.update_loss`.
        record_gradients: Keep each parameter's gradient norm, for each epoch, in `history.gradient_norms`.
        progress: Show a progress bar on stderr.
        resume: Go on with the network's last run, for a further `epochs`, `updates` or `seconds`. The loss,
            optimizer, batch size, seed and `frozen` are that run's unless given; repeat the other arguments. The result
            equals an unbroken run.
        threads: The most threads to use; by default all that are allowed. It changes no bit of the result.
        precision: "mixed" takes a float32 model's larger products in bfloat16, on a CPU where that is quicker.

    Raises:
        DivergedError: The loss or a weight stopped being finite. The network then has the best weights so far if
            `restore_best` is on, and else those from before this call.
    """
    if not isinstance(net, Model):
        raise InputError(f"train needs a Network or a Model as its first argument, not {type(net).__name__}.")
    with changing(net):
        run = _run_to_resume(net) if resume else None
        if patience is None and tolerance is not None:
            patience = 10
        earlier = {**run.remembered, "optimizer": run.optimizer} if run else {}
        loss = _remembered_losses(earlier) if loss is None else loss
        frozen = earlier.get("frozen", ()) if frozen is None else frozen
        recipe = Recipe(
            goal=net.signature.goal(loss, output_weights, metrics, net.names_of(frozen)),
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
            record_gradients=bool(record_gradients),
            threads=threads,
            precision=precision,
        )
        recipe.optimizer.check_use(net.dtype, schedule is not None)
        limits = _limits(epochs, updates, seconds)
        if callable(callbacks) or not all(map(callable, callbacks := list(callbacks))):
            raise InputError(f"callbacks must be a list of functions, not {callbacks!r}.")
        _require_finite(net)
        kind: Callable[..., BaseTrainer] = Trainer
        reader = net
        if isinstance(recipe.optimizer, FullBatchOptimizer):
            check_recipe(recipe, net.graph, batch_size)
            kind, reader = partial(CurvatureTrainer, untrained=list(net.untrained())), net.copy("float64")
        data, held_out = _split(reader, _examples(reader, recipe, X, y, sample_weight), validation, recipe)
        with (
            progress_bar(run, *limits) if progress else nullcontext() as watch,
            kind(net.graph, net.parameters, recipe, data, held_out, run) as trainer,
        ):
            net.run = trainer.run
            _remember(net.run, recipe, held_out or data)
            try:
                return trainer.train(*limits, callbacks, watch)
            except DivergedError:
                net.run = None  # The optimizer's memory is as ruined as the weights were.
                raise


def _require_finite(net: Model) -> None:
    if not np.isfinite(net.parameters.flat).all():
        name = next(name for name, array in net.parameters.items() if not np.isfinite(array).all())
        raise InputError(f"The network's {name} are not all finite. Assign new ones, or call reset().")


def _remembered_losses(earlier: Mapping[str, Any]) -> Any:
    loss = earlier.get("loss")
    return [_chosen(Loss, None, one) for one in loss] if isinstance(loss, list) else _chosen(Loss, None, loss)


def _run_to_resume(net: Model) -> Run:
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
    losses = [loss.describe() for loss in recipe.goal.losses]
    now: dict[str, Any] = {"loss": losses[0] if len(losses) == 1 else losses, "watched": watched.digest()}
    now |= {"output_weights": list(recipe.goal.output_weights) or None}
    if any(run.remembered.get(name) != value for name, value in now.items()):
        run.forget_best()
    run.remembered = {**now, "batch_size": int(recipe.batch_size)}
    if recipe.goal.frozen:
        run.remembered["frozen"] = sorted(recipe.goal.frozen)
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


def _examples(net: Model, recipe: Recipe, X: Any, y: Any, weights: Any, role: str = "") -> Examples:
    return net.examples(X, y, recipe.goal, weights, role, in_windows=not callable(recipe.shuffle))


def _split(
    net: Model, data: Examples, validation: Validation | None, recipe: Recipe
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
