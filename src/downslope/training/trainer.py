"""Feeds the compiled loop a burst at a time."""

import math
from collections.abc import Sequence
from time import perf_counter

import numpy as np

from downslope.engine import Array
from downslope.engine.lowering.updater import memory_fits
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.team import Pacer, Team
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import DivergedError, InputError
from downslope.memory import require_memory
from downslope.nn import schedules
from downslope.nn.graph import Graph
from downslope.training import loop
from downslope.training.base import BaseTrainer, Callback, with_room
from downslope.training.examples import Examples
from downslope.training.recipe import Recipe, Shuffler
from downslope.training.recorded import Recorded
from downslope.training.run import Run

_MOST_BATCHES = 1 << 15  # in a burst, which bounds the schedule's table


class Trainer(BaseTrainer):
    """One run of training. `train` can be called again and again, and goes on where it stopped.

    Between calls the caller may bind other arrays to the data's sources, or change `updater.settings` and `.rates`.
    It belongs to one thread and cannot be pickled; its `run` can. After a `with` block, its plans serve others.
    """

    def __init__(
        self,
        graph: Graph,
        parameters: Tensors,
        recipe: Recipe,
        data: Examples,
        validation: Examples | None = None,
        run: Run | None = None,
    ) -> None:
        self.parameters, self.recipe, self.data, self.validation = parameters, recipe, data, validation
        optimizer, shuffle = recipe.optimizer, recipe.shuffle
        n_copies = 2 + len(optimizer.memory_names()) + 2 * recipe.restore_best
        require_memory(n_copies * parameters.flat.nbytes, "Training this network", "Use narrower layers.")
        self.run = run or Run.start(optimizer, parameters, recipe.seed)
        if run and not (run.optimizer["name"] == optimizer.name and memory_fits(run.memory, optimizer, parameters)):
            raise InputError(f"This run began with another optimizer, so it cannot resume with {optimizer}.")
        self._recorded = recorded = Recorded.for_run(graph, parameters, recipe, data, validation, self.run)
        self.step, self._check, self.updater = recorded.step, recorded.check, recorded.updater
        self._orders, self._arrays = recorded.orders, recorded.arrays
        self.step.control.seed = recipe.seed
        rates = self.updater.rates
        rates.l1, rates.l2, rates.clip_norm = recipe.l1, recipe.l2, recipe.clip_norm or 0
        rates.schedule = rates.penalty_scale = 1
        self._orders.clear()
        self._orders.ordering = loop.GIVEN if callable(shuffle) else loop.SHUFFLED if shuffle else loop.IN_ORDER
        self._orders.scale_penalty = recipe.weigh_by_batch
        if isinstance(shuffle, Shuffler):
            self._orders.ordering = loop.RECORDED
            recorded.shuffler_state.bind(shuffle.state)
        if validation is not None and validation.rows is not None:
            recorded.validation_rows.bind(validation.rows)
        self.quiet_until = 0
        """An epoch before whose end the callbacks need not be called. One that can catch up later may raise it."""

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None and self.run.stopped_by != "error":  # A step that was cut short may have left sums behind.
            self._recorded.put_away(self._recorded.key)

    def _go(self, callbacks: Sequence[Callback], watch: Callback | None) -> str:
        orders, at = self._orders, self.run.progress
        pacers, size = self._recorded.pacers, self.step.team_size(self._n_updates_left())
        pacer = pacers.get(size) or pacers.setdefault(size, Pacer(Team(size), self.step.cycles))
        with pacer.team:
            while True:
                epoch = at.epoch
                n_batches = self._prepare_burst(pacer.n_steps(self._deadline - perf_counter()), bool(callbacks))
                with pacer.burst() as burst:
                    self._recorded.driver.run(burst.team)
                    burst.n_steps = n_batches - orders.n_batches
                if orders.stop == loop.DIVERGED:
                    raise DivergedError(self._divergence())
                if reason := self._reason_to_stop(callbacks if at.epoch > epoch else (), watch):
                    return reason

    def _prepare(self) -> None:
        run, orders, at, arrays, data = self.run, self._orders, self.run.progress, self._arrays, self.data
        sizes = self._sizes
        if not math.isfinite(at.loss_sum + at.validation_sum):
            raise InputError("This run has diverged, so it cannot resume. Start a new one.")
        if at.position and sizes != (run.n_rows, run.n_validation):
            raise InputError(
                f"This run stopped within an epoch of {run.n_rows} training and {run.n_validation} validation rows, "
                f"so it cannot resume with {sizes[0]} and {sizes[1]}."
            )
        orders.mean_weight = data.mean_weight()
        orders.validation_weight = 0 if self.validation is None else self.validation.mean_weight() * sizes[1]
        self._open_run(self._recorded.measures)
        if data.rows is not None:
            if data.rows.min() < 0 or data.rows.max() >= len(data.inputs):
                raise IndexError("The rows to train on are not all in the data.")
            arrays.subset.bind(data.rows)
        if self.recipe.weigh_by_batch and data.weights is not None:
            arrays.batch_weights.bind(data.weights.array[:, 0].astype(np.float64))
        if len(run.measures.sums):
            arrays.sums.bind(run.measures.sums)
        if run.best is not None:
            arrays.best.bind(run.best.flat.view(np.int64))

    def _prepare_burst(self, n_batches: int, has_callbacks: bool) -> int:
        """Give the loop room to log, and the schedule and row order, for up to this many batches."""
        run, orders, at, arrays, recipe = self.run, self._orders, self.run.progress, self._arrays, self.recipe
        per_epoch = -(-orders.n_rows // self.step.capacity)
        self._prepare_window()
        n_batches = min(n_batches, _MOST_BATCHES)
        if has_callbacks or callable(recipe.shuffle):
            n_validation = orders.n_validation - max(0, at.position - orders.n_rows)
            n_left = self._n_updates_in_epoch() - (-n_validation // self._check.capacity)
            n_quiet = 0 if callable(recipe.shuffle) else max(0, self.quiet_until - at.epoch - 1)
            n_batches = min(n_batches, n_left + n_quiet * (per_epoch - (-orders.n_validation // self._check.capacity)))
        n_updates = max(1, min(n_batches, self._n_updates_left()))
        run.epoch_log = _with_room(arrays.epoch_log, run.epoch_log, at.epoch + n_updates // per_epoch + 2)
        if len(run.measures.sums):
            run.measures.log = _with_room(arrays.sum_log, run.measures.log, len(run.epoch_log))
        if recipe.record_updates:
            run.update_log = _with_room(arrays.update_log, run.update_log, at.update + n_updates)
        if recipe.schedule is not None:
            done = (at.epoch + 1) * per_epoch - self._n_updates_in_epoch()
            arrays.factors.bind(schedules.factors(recipe.schedule, np.arange(done, done + n_updates) / per_epoch))
        if callable(recipe.shuffle) and orders.n_ordered == 0:
            arrays.order.array[:] = self._checked_order(np.asarray(recipe.shuffle(at.epoch)))
        orders.n_batches = n_batches
        return n_batches

    def _prepare_window(self) -> None:
        orders, at, data, order = self._orders, self.run.progress, self.data, self._arrays.order
        if self.validation is not None:
            start, stop = self.validation.window(max(0, at.position - orders.n_rows), self._check.capacity, None)
            orders.check_start, orders.check_stop = orders.n_rows + start, orders.n_rows + stop
        shuffle = (self.recipe.seed, at.epoch) if orders.ordering == loop.SHUFFLED else None
        start, stop = data.window(min(at.position, orders.n_rows - 1), self.step.capacity, shuffle)
        if (start, stop) != (orders.window_start, orders.window_stop):
            orders.window_start, orders.window_stop, orders.n_ordered = start, stop, 0
            order.bind(np.arange(stop - start, dtype=np.int64) if data.rows is None else data.rows.copy())

    def _n_updates_in_epoch(self) -> int:
        """Those that are left."""
        return -(min(0, self.run.progress.position - self._orders.n_rows) // self.step.capacity)

    def _n_updates_left(self) -> int:
        orders, at = self._orders, self.run.progress
        later_epochs = (orders.last_epoch - at.epoch - 1) * -(-orders.n_rows // self.step.capacity)
        return min(orders.last_update - at.update, self._n_updates_in_epoch() + later_epochs)

    def _checked_order(self, order: Array) -> Array:
        n_rows = len(self.data)
        if order.shape != (n_rows,) or order.dtype.kind not in "iu" or order.min() < 0 or order.max() >= n_rows:
            raise InputError(f"The shuffle function must return {n_rows} row numbers from 0 to {n_rows - 1}.")
        return order if self.data.rows is None else self.data.rows[order]

    def _divergence(self) -> str:
        at = self.run.progress
        what = "weights, or the optimizer's memory of them," if math.isfinite(at.validation_sum) else "validation loss"
        if not math.isfinite(self._orders.batch_loss):
            what = "loss"
        event = f"The {what} became infinite or NaN in epoch {at.epoch + 1} (update {at.update:,})."
        if at.update == 1 and what == "loss":
            return f"{event} That is at the very start: standardize the inputs and targets, and check the weights."
        rate = self.recipe.optimizer.learning_rate
        return f"{event} Lower learning_rate (now {rate:g}) or standardize the inputs and targets."


def _with_room(slot: Slot, log: Array, length: int) -> Array:
    log = with_room(log, length)
    if slot.array is not log:
        slot.bind(log)
    return log
