"""Parts on a Dask cluster. Workers keep them, and the scheduler knows how to make again any that are lost."""

import logging
import platform
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
from distributed import Client, KilledWorker, wait
from distributed.client import FutureCancelledError
from threadpoolctl import threadpool_limits

from riskset.data.memory import working_share
from riskset.data.packing import Packed
from riskset.data.parts import MOST_TASK_MEMORY
from riskset.errors import InputError

R = TypeVar("R")
CONNECT_SECONDS = 5
WORKER_SECONDS = 30
_UNLIMITED = 4 << 30


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        # It logs a traceback for each attempt to reach a lost scheduler, which is reported here in a sentence.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            remedy = "give the address that `dask scheduler` prints, such as tcp://HOST:8786, and check that it runs"
            raise InputError.of(f"cannot reach a Dask scheduler at `{address}`", remedy) from error
        weakref.finalize(self, self._client.close)
        with self._explained():
            workers = self._workers()
        self.jobs = sum(each["nthreads"] for each in workers)
        self.task_limit = min(
            working_share((each["memory_limit"] or 0) // each["nthreads"] or _UNLIMITED, 1)[1] for each in workers
        )
        self.task_memory = min(self.task_limit, MOST_TASK_MEMORY)

    def store(self, values: Iterable[Any]) -> list[Any]:
        # Unlike scattered data, a task's arguments outlive the worker that ran it.
        return self._submit(lambda value: value, [[_Kept(value)] for value in values])

    def run(self, function: Callable[..., R], handles: Sequence[Sequence[Any]]) -> Iterator[R]:
        step = 4 * self.jobs
        with self._explained():
            # Two batches keep the workers busy, and bound the results that wait to be added.
            running = self._submit(function, handles[:step])
            for at in range(step, len(handles) + step, step):
                ready, running = running, self._submit(function, handles[at : at + step])
                yield from (each.value for each in self._client.gather(ready))

    def keep(self, function: Callable[..., Any], handles: Sequence[Sequence[Any]]) -> list[Any]:
        with self._explained(), self._client.as_current():
            futures = self._submit(function, handles)
            wait(futures)  # type: ignore[no-untyped-call]
            for future in futures:
                if future.status in ("error", "cancelled"):
                    future.result()
        return futures

    def _submit(self, function: Callable[..., Any], handles: Sequence[Sequence[Any]]) -> list[Any]:
        if not handles:
            return []
        task, name = _Task(cloudpickle.dumps(function), _versions()), uuid4().hex
        keys = [("riskset-" + name, at) for at in range(len(handles))]
        return list(self._client.map(task, list(map(list, handles)), key=keys, pure=False))

    def _workers(self) -> list[dict[str, Any]]:
        ours = _versions()
        scheduler = self._client.get_versions()["scheduler"]["packages"]
        python = ".".join(scheduler["python"].split(".")[:2])
        _compare("the scheduler", ours, ours | {"Python": python, "distributed": scheduler["distributed"]})
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            message = f"the Dask scheduler at `{self._address}` has no workers"
            raise InputError.of(message, "start some with `dask worker`, and wait until they have joined") from None
        for worker, theirs in self._client.run(_versions, on_error="return").items():
            if isinstance(theirs, Exception):
                raise InputError.of(f"the worker {worker} cannot run riskset: {theirs}", "install riskset[dask] there")
            _compare(f"the worker {worker}", ours, theirs)
        return list(self._client.scheduler_info(n_workers=-1)["workers"].values())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            remedy = "give the workers more memory for each thread, and read their logs"
            raise InputError.of("workers died again and again on the same part", remedy) from None
        except Exception as error:
            if not isinstance(error, FutureCancelledError | OSError) and self._client.status == "running":
                raise
            message = f"the connection to the Dask cluster at `{self._address}` was lost"
            raise InputError.of(message, "check the scheduler, and run again") from error


@dataclass(frozen=True)
class _Task:
    function: bytes
    versions: dict[str, str]

    def __call__(self, kept: list["_Kept"]) -> "_Kept":
        # A worker may have joined since the run began.
        _compare("a worker", self.versions, _versions())
        _one_thread_a_task()
        return _Kept(cloudpickle.loads(self.function)(*(each.value for each in kept)))


class _Kept:
    """Dask takes tuples and dataclasses apart in search of tasks, and cannot tell how large our values are."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (cloudpickle.dumps(self.value),)

    @cached_property
    def _size(self) -> int:
        return Packed.of(self.value).size


def _restored(value: bytes) -> _Kept:
    return _Kept(cloudpickle.loads(value))


@cache
def _one_thread_a_task() -> None:
    threadpool_limits(1, "blas")


@cache
def _versions() -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"Python": python} | {name: version(name) for name in ("riskset", "polars", "numpy", "distributed")}


def _compare(who: str, ours: dict[str, str], theirs: dict[str, str]) -> None:
    if other := [f"{name} {theirs.get(name)}, not {ours[name]}" for name in ours if theirs.get(name) != ours[name]]:
        raise InputError.of(f"{who} has {'; '.join(other)}", "run the cluster and this command from one environment")
