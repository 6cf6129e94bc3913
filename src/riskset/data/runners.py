"""Choosing where parts are kept and run."""

import polars as pl

from riskset.data.parts import Runner, Threads
from riskset.errors import InputError


def runner_for(jobs: int | None = None, memory: str | int | None = None, scheduler: str | None = None) -> Runner:
    if jobs is not None and jobs < 1:
        raise InputError.of(f"`jobs` cannot be {jobs}", "give 1 or more")
    return Threads(jobs or pl.thread_pool_size())
