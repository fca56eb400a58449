"""The training loop, compiled: shuffle, step, validate, keep the best, and decide when to stop.

It can pause after any batch and go on from `Progress`, so no result depends on when it returns to Python.
"""

from math import isfinite
from typing import Any, NamedTuple

from downslope.engine.kernels.update import Rates, Totals, sum_of_squares
from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Block, Control, Part, View, simd
from downslope.engine.runtime.executor import replay
from downslope.engine.runtime.passes import take_total

# Why the loop has stopped.
RUNNING, EPOCHS, UPDATES, PATIENCE, TARGET, DIVERGED = range(6)
# The row order of an epoch.
IN_ORDER, SHUFFLED, GIVEN, RECORDED = range(4)
_SHUFFLE_STREAM = 1
N_PICKS = 256  # the swaps of a shuffle that are drawn at a time


class Progress(Block):
    """How far a run has come."""

    epoch: int  # those that are done
    update: int
    position: int  # rows done in this epoch; the validation rows count on from the training rows
    loss_sum: float
    validation_sum: float
    best_loss: float
    best_epoch: int  # counted from 1
    loss_to_beat: float  # that of the last epoch which improved by the tolerance
    n_stale: int  # epochs since then


class Orders(Block):
    """What Python asks of the loop."""

    n_batches: int  # left before it must return
    n_rows: int
    n_validation: int
    ordering: int
    # The positions in an epoch whose rows are in memory. The loop returns when it needs others.
    window_start: int
    window_stop: int
    check_start: int
    check_stop: int
    n_ordered: int  # how much of the window's order has been drawn
    last_epoch: int
    last_update: int
    patience: int
    tolerance: float
    target_loss: float
    mean_weight: float
    validation_weight: float  # the sum
    scale_penalty: int  # whether the penalties are divided like the loss
    # The loop's answers:
    stop: int
    batch_loss: float  # the last, without penalties


class Arrays(NamedTuple):
    order: Any
    picks: Any  # scratch
    subset: Any  # the rows to train on; empty for all
    batch_weights: Any  # the rows' weights, if each batch is to be divided by their sum; else empty
    factors: Any  # the schedule for the coming updates; empty for none
    losses: Any  # by task, as are the next two: the loss, and then the sums of the measures
    update: Totals
    validation_losses: Any
    sums: Any  # over this epoch: those of the measures in training, then in validation, then each gradient's squares
    sum_log: Any  # (epochs, sums)
    epoch_log: Any  # (epochs, 2): training and validation loss
    update_log: Any  # empty if not wanted
    parameters: Any
    best: Any  # empty if not wanted


def run_batches(
    part: Part,
    at: Progress,
    orders: Orders,
    step: Control,
    check: Control,
    shuffle: Control,
    scale: View,
    rates: Rates,
    data: Arrays,
) -> None:
    first_update = at.update
    while orders.n_batches > 0 and orders.stop == RUNNING and _is_in_memory(at.position, orders):
        orders.n_batches -= 1
        if at.position < orders.n_rows:
            step.first, step.rows = at.position - orders.window_start, min(step.capacity, orders.n_rows - at.position)
            step.step = at.update + 1
            if orders.ordering == RECORDED and orders.n_ordered == 0:
                replay(part, shuffle)
            _draw_order(at, orders, step, data)
            _weigh(orders, step, scale, rates, data)
            if data.factors.shape[0]:
                rates.schedule = data.factors[at.update - first_update]
            replay(part, step)
            orders.batch_loss = take_total(data.losses) * scale[0, 0]
            loss = orders.batch_loss + take_total(data.update.penalties)
            if data.sums.shape[0]:
                _add_measures(data.losses, data.sums, 0)
                _add_squares(data.update, data.sums, 2 * (data.losses.shape[1] - 1))
            if data.update_log.shape[0]:
                data.update_log[at.update] = loss
            at.loss_sum += loss * step.rows
            at.position += step.rows
            at.update += 1
        else:
            check.first, check.rows = (
                at.position - orders.check_start,
                min(check.capacity, orders.check_stop - at.position),
            )
            replay(part, check)
            at.validation_sum += take_total(data.validation_losses)
            _add_measures(data.validation_losses, data.sums, data.losses.shape[1] - 1)
            at.position += check.rows
        if not isfinite(at.loss_sum + at.validation_sum):
            orders.stop = DIVERGED
        elif at.position == orders.n_rows + orders.n_validation:
            _end_epoch(at, orders, data)
        if orders.stop == RUNNING and at.update >= orders.last_update and at.position < orders.n_rows:
            orders.stop = UPDATES


def _add_measures(totals: View, sums: View, first: int) -> None:
    for column in range(1, totals.shape[1]):
        sums[first + column - 1] += take_total(totals, column)


def _add_squares(update: Totals, sums: View, first: int) -> None:
    """The first sum counts the updates."""
    if first < sums.shape[0]:
        sums[first] += 1
        for block in range(update.owners.shape[0]):
            sums[first + 1 + update.owners[block]] += sum_of_squares(update.squares, block)


def _is_in_memory(position: int, orders: Orders) -> bool:
    return orders.window_start <= position < orders.window_stop or orders.check_start <= position < orders.check_stop


def _draw_order(at: Progress, orders: Orders, step: Control, data: Arrays) -> None:
    """Fisher and Yates's shuffle, carried as far as this batch needs. It depends on the seed and the epoch alone."""
    order, n_rows, end = data.order, orders.window_stop - orders.window_start, step.first + step.rows
    if orders.n_ordered == 0 and orders.ordering <= SHUFFLED:
        for i in range(n_rows):
            order[i] = data.subset[i] if data.subset.shape[0] else i
    if orders.ordering != SHUFFLED:
        orders.n_ordered = n_rows
    while orders.n_ordered < end:
        key, first, start = random_key(step.seed, _SHUFFLE_STREAM, at.epoch), orders.n_ordered, orders.window_start
        n_picks = min(N_PICKS, n_rows - first)
        for k in simd(n_picks):  # Apart from the swaps, the drawing vectorizes.
            data.picks[k] = first + k + below(key, start + first + k, n_rows - first - k)
        for k in range(n_picks):
            i, j = first + k, data.picks[k]
            order[i], order[j] = order[j], order[i]
        orders.n_ordered += n_picks


def _weigh(orders: Orders, step: Control, scale: View, rates: Rates, data: Arrays) -> None:
    if data.batch_weights.shape[0]:
        total = 0.0
        for i in range(step.first, step.first + step.rows):
            total += data.batch_weights[data.order[i]]
    else:
        total = step.rows * orders.mean_weight
    scale[0, 0] = 1 / total if total > 0 else 0.0
    if orders.scale_penalty:
        rates.penalty_scale = scale[0, 0]


def _end_epoch(at: Progress, orders: Orders, data: Arrays) -> None:
    loss = data.epoch_log[at.epoch, 0] = at.loss_sum / orders.n_rows
    validation_loss = data.epoch_log[at.epoch, 1] = at.validation_sum / orders.validation_weight  # NaN without any
    for i in range(data.sums.shape[0]):
        data.sum_log[at.epoch, i], data.sums[i] = data.sums[i], 0.0
    at.position, at.loss_sum, at.validation_sum, orders.n_ordered = 0, 0.0, 0.0, 0
    judge_epoch(at, orders, loss, validation_loss)
    if at.best_epoch == at.epoch:
        for i in range(data.best.shape[0]):
            data.best[i] = data.parameters[i]


def judge_epoch(at: Progress, orders: Orders, loss: float, validation_loss: float) -> None:
    """Count it, note whether it is the best, and apply the stopping rules. Python calls this too."""
    at.epoch += 1
    watched = validation_loss if orders.n_validation else loss
    if watched < at.best_loss:
        at.best_loss, at.best_epoch = watched, at.epoch
    at.n_stale += 1
    if watched < at.loss_to_beat - orders.tolerance:
        at.loss_to_beat, at.n_stale = watched, 0
    if loss <= orders.target_loss:
        orders.stop = TARGET
    elif at.n_stale >= orders.patience:
        orders.stop = PATIENCE
    elif at.epoch >= orders.last_epoch:
        orders.stop = EPOCHS
