"""Running independent tasks on this machine's cores or on a Dask cluster. It knows nothing of what they compute."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from downslope.errors import require_extra
from downslope.workers.threads import Threads, Workers

if TYPE_CHECKING:
    from distributed import Client

S = TypeVar("S")
Scheduler: TypeAlias = "str | Client"
"""The address of a Dask scheduler, or a client that is connected to one."""


@contextmanager
def workers_for(shared: S, n_threads: int, scheduler: "Scheduler | None") -> Iterator[Workers[S]]:
    """Workers that all hold `shared`: those of the scheduler if there is one, and otherwise threads."""
    if scheduler is None:
        yield Threads(shared, n_threads)
        return
    require_extra("A cluster", "distributed")
    from downslope.workers.cluster import Cluster, connected

    with connected(scheduler) as client, closing(Cluster(client, shared)) as cluster:
        yield cluster
