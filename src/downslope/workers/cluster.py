"""Tasks on a Dask cluster. Dask sends pickles both ways, so the cluster and its users must trust each other."""

import asyncio
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from queue import Empty, SimpleQueue
from threading import Event
from time import monotonic
from typing import Any, Generic

import cloudpickle
from distributed import Client, Future, KilledWorker, Security
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError, connect, get_address_host_port

from downslope.errors import ClusterError, InputError
from downslope.workers.threads import S, T, Task

SECONDS_TO_CONNECT = 5
SECONDS_WITHOUT_WORKERS = 120
_SECONDS_BETWEEN_LOOKS = 1
_LOST = "The connection to the Dask scheduler was lost."


@contextmanager
def connected(scheduler: str | Client) -> Iterator[Client]:
    """The caller's own client, which stays open, or a new one."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f'scheduler must be an address such as "tcp://host:8786" or a Dask Client, not {scheduler!r}.')
    try:
        with ThreadPoolExecutor(1) as thread:  # In a notebook this thread already runs an event loop.
            thread.submit(asyncio.run, asyncio.wait_for(_greet(scheduler), SECONDS_TO_CONNECT)).result()
        client = Client(scheduler, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f'Cannot use "{scheduler}" as a scheduler address like tcp://host:8786: {error}.') from error
    except (OSError, MemoryError) as error:  # Dask takes the first bytes of any answer for a length.
        raise ClusterError(
            f"No Dask scheduler answered at {scheduler} within {SECONDS_TO_CONNECT} seconds. "
            "Check that it is running, and that this is its own port and not its dashboard's."
        ) from error
    try:
        yield client
    finally:
        client.close()


async def _greet(address: str) -> None:
    """`Client` has no limit on its handshake, so it would wait for ever at a port where something else listens."""
    if not 0 < get_address_host_port(address)[1] < 65536:
        raise ValueError("there is no such port")
    channel = await connect(address, **Security().get_connection_args("client"))
    await channel.close()


class Cluster(Generic[S]):
    """`shared` is sent once, and as a task: the scheduler keeps tasks, while scattered data dies with its workers."""

    def __init__(self, client: Client, shared: S) -> None:
        self._client, self._version = client, version("downslope")
        with self._plain_errors(), warnings.catch_warnings():
            self._check_versions()
            warnings.filterwarnings("ignore", "Sending large graph")
            self._shared = client.submit(_unpack, _packed(shared), pure=False)

    def run(self, tasks: Sequence[Task[S, T]], receive: Callable[[int, T], None]) -> None:
        pending: dict[Future, int] = {}
        ended: SimpleQueue[Future] = SimpleQueue()
        try:
            with self._plain_errors():
                for index, task in enumerate(tasks):
                    arguments = _packed(task), self._shared, self._version
                    future = self._client.submit(_call, *arguments, pure=False, priority=-index)
                    pending[future] = index
                    future.add_done_callback(ended.put)
            while pending:
                with self._plain_errors():
                    future = self._next(ended)
                    result = future.result()
                future.release()
                receive(pending.pop(future), result)
        finally:
            for future in pending:  # The scheduler drops the tasks that nobody wants.
                future.release()

    def close(self) -> None:
        """Free the shared data now, as the client may live on."""
        self._shared.release()

    def _next(self, ended: SimpleQueue[Future]) -> Future:
        """Wait for a task to end, for as long as there is a worker or one may still come."""
        deadline = None
        while True:
            with suppress(Empty):
                return ended.get(timeout=_SECONDS_BETWEEN_LOOKS)
            if self._has_workers():
                deadline = None
            elif deadline is None:
                deadline = monotonic() + SECONDS_WITHOUT_WORKERS
                warnings.warn(
                    f"The cluster has no workers. Waiting up to {SECONDS_WITHOUT_WORKERS} seconds.", stacklevel=1
                )
            elif monotonic() > deadline:
                raise ClusterError("The cluster has no workers. Start one with: dask worker ADDRESS")

    def _has_workers(self) -> bool:
        with suppress(OSError):
            if self._client.status == "running":
                return bool(self._client.nthreads())
        raise ClusterError(_LOST)

    def _check_versions(self) -> None:
        """With a function of the standard library, since a machine that lacks ours could not say what is wrong."""
        found = self._client.run(version, "downslope", on_error="return")
        try:
            self._client.run_on_scheduler(version, "downslope")
        except ImportError:
            raise ClusterError(_needs("The scheduler", None, self._version)) from None
        for address, answer in found.items():
            if isinstance(answer, str | ImportError) and answer != self._version:  # Others come from dying workers.
                raise ClusterError(_needs(f"The worker at {address}", answer, self._version))

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                f"{error.allowed_failures + 1} workers died in turn while running one task. "
                "They may have too little memory: see their logs."
            ) from error
        except (CancelledError, ClosedClientError, CommClosedError) as error:
            raise ClusterError(_LOST) from error


def _needs(who: str, found: object, wanted: str) -> str:
    has = f"Downslope {found}" if isinstance(found, str) else "no Downslope"
    return f"{who} has {has}. Install the same as here, {wanted}, with its cluster extra."


def _packed(value: object) -> bytes:
    """As bytes, so that the scheduler needs none of a user's modules, and a worker that lacks one can say so."""
    try:
        return bytes(cloudpickle.dumps(value))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"The job cannot be sent to a cluster: {error}.") from error


def _unpack(packed: bytes) -> Any:
    try:
        return pickle.loads(packed)
    except ImportError as error:
        raise ClusterError(f'A worker cannot import "{error.name}". Put that module on every worker.') from error


def _call(packed: bytes, shared: object, wanted: str) -> Any:
    if (found := version("downslope")) != wanted:  # It has joined since the start.
        raise ClusterError(_needs("A worker", found, wanted))
    return _unpack(packed)(shared, Event())
