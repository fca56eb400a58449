"""The plans of a training run. They outlive it, and serve the next run of the same shape, of any model."""

import numpy as np

from downslope.engine.kernels.sources import Source
from downslope.engine.lowering.reuse import Reusable
from downslope.engine.lowering.updater import Updater
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.team import Pacer
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import InputError
from downslope.nn.graph import Graph
from downslope.training import loop
from downslope.training.examples import Examples
from downslope.training.measures import Measures
from downslope.training.objective import objective_of
from downslope.training.recipe import Recipe, Shuffler
from downslope.training.run import Run


class Recorded(Reusable):
    """A step, a pass over validation rows, and the loop that drives them."""

    def __init__(
        self, graph: Graph, parameters: Tensors, recipe: Recipe, data: Examples, validation: Examples | None, run: Run
    ) -> None:
        self.key: object = None
        self.updater = Updater(recipe.optimizer, parameters, _memory(run), clip_norm=recipe.clip_norm)
        self.orders, self.validation_rows, self.shuffler_state = loop.Orders(), Slot(np.int64), Slot(np.int64)
        self.pacers: dict[int, Pacer] = {}  # by the size of the team, with what they have measured
        order, objective = Slot(np.int64), objective_of(graph, recipe.goal, data.form, is_training=True)
        program, capacity = objective.for_training, min(recipe.batch_size, len(data))
        if capacity == 1 and program.n_assignments:
            raise InputError("BatchNorm needs batches of more than one row. Raise batch_size, or use LayerNorm.")
        self.step = program.training_plan(parameters.dtype, capacity, recipe.threads, recipe.precision)
        step, scale = objective.record(program, self.step, parameters, data, order, self.updater.gradients)
        if not step.jobs:
            raise InputError("There is nothing to train: every parameter is frozen, or has no effect on the loss.")
        totals = self.updater.record(self.step, step.jobs, recipe.record_gradients)
        self.check, check, shuffle = self.step, step, self.step  # Stand-ins, which are never used.
        if validation is not None:
            objective = objective_of(graph, recipe.goal, validation.form)
            program, rows = objective.for_scoring, None if validation.rows is None else self.validation_rows
            self.check = Plan(
                parameters.dtype, min(program.bulk_rows(parameters.dtype), _room_for(validation)), recipe.threads
            )
            check, _ = objective.record(program, self.check, parameters, validation, rows)
        if isinstance(recipe.shuffle, Shuffler):
            shuffle = Plan()
            shuffle.once(recipe.shuffle.kernel, self.shuffler_state, order)
        self.measures = (
            tuple(measure.name for measure in recipe.goal.measures),
            tuple(step.jobs) * recipe.record_gradients,
        )
        self.arrays = loop.Arrays(
            order=order,
            picks=np.zeros(loop.N_PICKS, np.int64),
            subset=Slot(np.int64),
            batch_weights=Slot(np.float64),
            factors=Slot(np.float64),
            losses=step.totals,
            update=totals,
            validation_losses=check.totals,
            sums=Slot(np.float64),
            sum_log=Slot(np.float64, len(Measures(*self.measures).sums)),
            epoch_log=Slot(np.float64, 2),
            update_log=Slot(np.float64),
            parameters=parameters.flat.view(np.int64),  # As plain words, one loop serves both precisions.
            best=Slot(np.int64),
        )
        self._slots = [self.validation_rows, *(array for array in self.arrays if isinstance(array, Slot))]
        self.driver = Plan()
        blocks = run.progress, self.orders, self.step, self.check, shuffle, scale, self.updater.rates
        self.driver.once(loop.run_batches, *blocks, self.arrays)
        self._attach((self.driver, self.step, self.check), _memories(parameters, run), _sources(data, validation))
        self.n_bytes += self.updater.n_bytes

    @classmethod
    def for_run(
        cls, graph: Graph, parameters: Tensors, recipe: Recipe, data: Examples, validation: Examples | None, run: Run
    ) -> "Recorded":
        """An idle one that fits, moved onto this run's memory, or else a new one."""
        key = _key(graph, parameters, recipe, data, validation)
        if recorded := cls.take(key, _memories(parameters, run), _sources(data, validation)):
            recorded.updater.take(recipe.optimizer, parameters, _memory(run))
        else:
            recorded = cls(graph, parameters, recipe, data, validation, run)
            recorded.key = key if recipe.goal.is_built_in and recipe.optimizer.rule_key() else None
        return recorded

    def put_away(self, key: object) -> None:
        for slot in self._slots:
            slot.release()
        super().put_away(key)


def _memories(parameters: Tensors, run: Run) -> list[object]:
    return [run.progress, parameters.flat, *(tensors.flat for tensors in _memory(run).values())]


def _sources(data: Examples, validation: Examples | None) -> list[Source]:
    """Rows that are held out share the sources of the others."""
    return list(dict.fromkeys(data.sources + (validation.sources if validation else [])))


def _room_for(validation: Examples) -> int:
    """Rounded up, so that folds whose sizes differ by a row share their plans."""
    return 1 << (len(validation) - 1).bit_length()


def _memory(run: Run) -> dict[str, Tensors]:
    return dict(sorted(run.memory.items()))


def _key(graph: Graph, parameters: Tensors, recipe: Recipe, data: Examples, validation: Examples | None) -> object:
    """All that shapes the plans."""
    optimizer, shuffle = recipe.optimizer, recipe.shuffle
    of_step = type(data.inputs), data.form, min(recipe.batch_size, len(data)), recipe.threads, recipe.precision
    of_update = optimizer.rule_key(), recipe.clip_norm is None, recipe.record_gradients
    of_check = None
    if validation is not None:
        is_held_out = validation.inputs is data.inputs, validation.rows is not None
        of_check = type(validation.inputs), validation.form, _room_for(validation), is_held_out
    shuffler = shuffle.kernel if isinstance(shuffle, Shuffler) else None
    return graph, parameters.dtype, recipe.goal, of_step, of_update, of_check, shuffler
