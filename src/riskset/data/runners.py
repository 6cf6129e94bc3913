"""Choosing where parts are kept and run."""

from importlib.util import find_spec

import polars as pl

from riskset.data.capped import Capped
from riskset.data.memory import memory_cap, working_share
from riskset.data.parts import MOST_TASK_MEMORY, Runner
from riskset.errors import InputError


def runner_for(jobs: int | None = None, memory: str | int | None = None, scheduler: str | None = None) -> Runner:
    if jobs is not None and jobs < 1:
        raise InputError.of(f"`jobs` cannot be {jobs}", "give 1 or more")
    if scheduler is not None:
        return _cluster(scheduler, jobs, memory)
    cap = memory_cap(memory)
    jobs, limit = working_share(cap, jobs or pl.thread_pool_size())
    return Capped(jobs, limit, room=cap - jobs * min(limit, MOST_TASK_MEMORY))


def _cluster(address: str, jobs: int | None, memory: str | int | None) -> Runner:
    if jobs or memory:
        remedy = "leave them out, and start the workers with --nthreads and --memory-limit"
        raise InputError.of("--jobs and --memory do not apply to a cluster", remedy)
    # Dask would take an empty address, or one without a host, as a wish for this machine.
    if not address.strip().rpartition("://")[2].partition(":")[0]:
        raise InputError.of(f"`{address}` is not a scheduler's address", "give one such as tcp://HOST:8786")
    if not find_spec("distributed"):
        raise InputError.of("--scheduler needs Dask", "install the extra: pip install 'riskset[dask]'")
    from riskset.data.cluster import Cluster

    return Cluster(address.strip())
