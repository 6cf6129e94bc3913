"""Map over parts and add: the one interface through which everything reaches the data.

A part holds whole clusters. Functions given to `Parts` must be pure and picklable, since a runner may call them in
any thread or process, and more than once. They return small things, except to `derive`, whose results stay with the
runner.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from operator import itemgetter
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T", covariant=True)
R = TypeVar("R")
S = TypeVar("S")
MOST_TASK_MEMORY = 1 << 30


class Runner(Protocol):
    """Where parts are kept and where functions of them run. A handle means something only to its runner."""

    jobs: int
    """How many functions run at once."""
    task_memory: int
    """The bytes that one of them may use, its results included."""
    task_limit: int
    """The bytes that it may use if it must: on a large machine, more than is good for its speed."""

    def store(self, values: Iterable[Any]) -> list[Any]:
        """Handles to the values."""

    def run(self, function: Callable[..., R], handles: Sequence[Sequence[Any]]) -> Iterator[R]:
        """The function of each group of handles' values, in order."""

    def keep(self, function: Callable[..., Any], handles: Sequence[Sequence[Any]]) -> list[Any]:
        """The same, as handles."""


class Threads:
    """Parts in this process's memory."""

    def __init__(self, jobs: int, task_limit: int = MOST_TASK_MEMORY) -> None:
        self.jobs, self.task_limit, self.task_memory = jobs, task_limit, min(task_limit, MOST_TASK_MEMORY)
        self._pool = ThreadPoolExecutor(jobs)

    def store(self, values: Iterable[Any]) -> list[Any]:
        return list(values)

    def run(self, function: Callable[..., R], handles: Sequence[Sequence[Any]]) -> Iterator[R]:
        if self.jobs == 1 or len(handles) == 1:
            yield from (function(*values) for values in handles)
            return
        # A short queue bounds the results that wait to be added, and lets an interrupt end the work at once.
        running: deque[Future[R]] = deque()
        for values in handles:
            running.append(self._pool.submit(function, *values))
            if len(running) > self.jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def keep(self, function: Callable[..., Any], handles: Sequence[Sequence[Any]]) -> list[Any]:
        return list(self.run(function, handles))


@dataclass(frozen=True)
class Parts(Generic[T]):
    """One value per part. Each method calls `function(value, *other values of the same part)`."""

    runner: Runner
    handles: list[Any]

    def __len__(self) -> int:
        return len(self.handles)

    def each(self, function: Callable[..., R], *others: "Parts[Any]") -> Iterator[R]:
        return self.runner.run(function, self._with(others))

    def total(self, function: Callable[..., R], *others: "Parts[Any]") -> R:
        """The sum of the results, taken in the order of the parts."""
        return reduce(add, self.each(function, *others))

    def derive(self, function: Callable[..., R], *others: "Parts[Any]") -> "Parts[R]":
        return Parts(self.runner, self.runner.keep(function, self._with(others)))

    def derive_and_total(self, function: Callable[..., tuple[R, S]], *others: "Parts[Any]") -> "tuple[Parts[R], S]":
        """For a function that gives both something to keep and something to add up."""
        both = self.derive(function, *others)
        return both.derive(itemgetter(0)), both.total(itemgetter(1))

    def release(self) -> list[Any]:
        """Give up the handles, so that their values can be freed. These parts are empty afterwards."""
        handles = self.handles.copy()
        self.handles.clear()
        return handles

    def consume(self, function: Callable[..., R], *others: "Parts[Any]") -> "Parts[R]":
        """Like `derive`, but these parts are released a few at a time, so that the data are never held twice."""
        groups, kept, step = self._with(others), [], 8 * self.runner.jobs
        self.release()
        while groups:
            kept += self.runner.keep(function, groups[:step])
            del groups[:step]
        return Parts(self.runner, kept)

    def every(self, step: int) -> "Parts[T]":
        """Some of the parts."""
        return Parts(self.runner, self.handles[::step])

    def numbers(self) -> "Parts[int]":
        return Parts(self.runner, self.runner.store(range(len(self))))

    def _with(self, others: Sequence["Parts[Any]"]) -> list[tuple[Any, ...]]:
        return list(zip(self.handles, *(other.handles for other in others), strict=True))


def add(a: Any, b: Any) -> Any:
    """Numbers and arrays add, tuples and dicts add by element, and lists, sets and tables are pooled."""
    if a is None:
        return b
    if isinstance(a, tuple):
        return tuple(map(add, a, b))
    if isinstance(a, dict):
        return a | {key: add(a.get(key), value) for key, value in b.items()}
    if isinstance(a, set):
        return a | b
    return a.vstack(b) if hasattr(a, "vstack") else a + b
