"""The compiled loop that replays a plan, on one thread or with a team.

A plan is a list of stages, a stage a list of independent tasks, and a task a run of kernel calls over one range of
work. Which thread does a task changes no bit of its result. So the leader deals each stage out in shares, and
whoever runs dry takes tasks from the others: nobody waits for a thread that is slow, asleep or has never started.
"""

from downslope.engine.language.machine import (
    atomic_add,
    block_at,
    call_c,
    call_kernel,
    compare_and_swap,
    flush_subnormals,
    load,
    pause,
    raise_status,
    set_float_mode,
    store,
)
from downslope.engine.language.words import Block, Control, Part


class Stage(Block):
    tasks: int
    n_tasks: int
    is_shared: int  # whether threads pay


class Task(Block):
    calls: int  # Each call is a kernel's address, the call's length in bytes, and the arguments.
    middle: int  # The calls before this run once for each slab of the range, and the rest once for all of it.
    end: int
    number: int
    start: int
    size: int
    first_slab: int
    width: int  # of a slab; 0 unless the range is one of rows, and so shrinks with the batch
    midpoint: int  # how far through its stage's cost the middle of this task is, out of WHOLE


WHOLE = 1 << 16
STAGE_BYTES, TASK_BYTES = 3 * 8, 9 * 8

# A team's memory, as byte offsets. What different threads write is 128 bytes apart, so they share no cache line.
SIZE, DISMISSED, YIELD = 0, 8, 16
DONE, STATUS = 128, 136
AWAITED = 256
SEATS, SEAT_BYTES = 384, 128
SHARE, SHARE_STAGE, SHARE_CONTROL = 0, 8, 16  # in a seat; a share is `first task | end << 32`

_SPINS = 500  # about 10 µs. After these a waiting thread offers its core to others at each turn.
_IDLE_TURNS = 10_000  # a few ms, after which a helper goes home


def replay(part: Part, plan: Control) -> None:
    """In a kernel that drives other plans: replay one, with the driver's threads."""
    plan.team = part.control.team
    raise_status(call_kernel(plan.replay, 0, 0, 0, 0, plan))


def launch(part: Part) -> None:
    """The way in from Python. It leaves the caller's floating-point mode as it was."""
    mode = flush_subnormals()
    status = call_kernel(part.control.replay, 0, 0, 0, 0, part.control)
    set_float_mode(mode)
    raise_status(status)


def replay_stages(part: Part) -> None:
    control = part.control
    if control.rows < 1 or control.rows > control.capacity:
        raise IndexError("A plan was replayed with a row count outside its capacity.")
    for s in range(control.n_stages):
        address = control.stages + s * STAGE_BYTES
        stage = block_at(Stage, address)
        if stage.is_shared and control.team:
            raise_status(_lead(control.team, address, control.address))
        else:
            for t in range(stage.n_tasks):
                raise_status(_run_task(stage.tasks + t * TASK_BYTES, control))


def _run_task(address: int, control: Control) -> int:
    task = block_at(Task, address)
    stop, status = task.start + task.size, 0
    if task.width:
        stop, slab, start = min(stop, control.rows), task.first_slab, task.start
        while start < stop and status == 0:
            status = _run_calls(task.calls, task.middle, Part(slab, start, min(task.width, stop - start), control))
            slab, start = slab + 1, start + task.width
    if status == 0 and stop > task.start:
        status = _run_calls(task.middle, task.end, Part(task.number, task.start, stop - task.start, control))
    return status


def _run_calls(call: int, end: int, part: Part) -> int:
    status = 0
    while call < end and status == 0:
        status = call_kernel(load(call), call + 16, part.number, part.start, part.size, part.control)
        call += load(call + 8)
    return status


def _lead(team: int, address: int, control_address: int) -> int:
    """Deal out one stage, take part in it, and wait for the tasks that others began."""
    stage = block_at(Stage, address)
    size = load(team + SIZE)
    end = stage.n_tasks
    for turn in range(size):
        member = size - 1 - turn
        first = end
        while first > 0 and block_at(Task, stage.tasks + (first - 1) * TASK_BYTES).midpoint * size >= member * WHOLE:
            first -= 1
        seat = team + SEATS + member * SEAT_BYTES
        store(seat + SHARE_STAGE, address)
        store(seat + SHARE_CONTROL, control_address)
        store(seat + SHARE, first | end << 32)
        end = first
    awaited = load(team + AWAITED) + stage.n_tasks - _work(team, 0)
    store(team + AWAITED, awaited)
    turns = 0
    while load(team + DONE) != awaited:
        turns = _wait(team, turns)
    return load(team + STATUS)


def assist(part: Part) -> None:
    """A helper thread's whole life. `part.start` is its team and `part.number` its seat."""
    team = part.start
    mode = flush_subnormals()
    turns = 0
    while turns < _IDLE_TURNS and not load(team + DISMISSED):
        share = load(team + SEATS + part.number * SEAT_BYTES + SHARE)
        if share & 0xFFFFFFFF < share >> 32:
            atomic_add(team + DONE, _work(team, part.number))
            turns = 0
        else:
            turns = _wait(team, turns)
    set_float_mode(mode)


def _work(team: int, member: int) -> int:
    """Do one's own share from the front, then the others' from the back. Returns the number of tasks done."""
    size = load(team + SIZE)
    n_done = 0
    for turn in range(size):
        seat = team + SEATS + (member + turn if member + turn < size else member + turn - size) * SEAT_BYTES
        while True:
            share = load(seat + SHARE)
            first, end = share & 0xFFFFFFFF, share >> 32
            if first >= end:
                break
            if compare_and_swap(seat + SHARE, share, share + 1 if turn == 0 else share - (1 << 32)):
                # The stage cannot end before this task does, so the rest of the seat is safe to read only now.
                task = block_at(Stage, load(seat + SHARE_STAGE)).tasks + (first if turn == 0 else end - 1) * TASK_BYTES
                status = _run_task(task, block_at(Control, load(seat + SHARE_CONTROL)))
                if status:
                    store(team + STATUS, status)
                n_done += 1
    return n_done


def _wait(team: int, turns: int) -> int:
    if turns < _SPINS:
        pause()
    else:
        call_c(load(team + YIELD))
    return turns + 1
