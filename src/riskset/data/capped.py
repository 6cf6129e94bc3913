"""Threads under a cap on memory: parts stay in memory while there is room, and the rest are spilled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from riskset.data.mapped import Mapping, copied, spilled
from riskset.data.memory import give_back, resident
from riskset.data.packing import Packed
from riskset.data.parts import Threads

R = TypeVar("R")


@dataclass(frozen=True)
class _Spilled:
    packed: Packed
    mappings: list[Mapping]


class Capped(Threads):
    """A value stays in memory if its inputs did, and the process holds less than `room` bytes."""

    def __init__(self, jobs: int, task_limit: int, room: int) -> None:
        super().__init__(jobs, task_limit)
        self.room, self._roomy_until, self._tidied = room, 0.0, False

    def store(self, values: Iterable[Any]) -> list[Any]:
        return [self._held(value, []) for value in values]

    def run(self, function: Callable[..., R], handles: Sequence[Sequence[Any]]) -> Iterator[R]:
        return super().run(partial(_call, function, _detached), handles)

    def keep(self, function: Callable[..., Any], handles: Sequence[Sequence[Any]]) -> list[Any]:
        return list(super().run(partial(_call, function, self._held), handles))

    def _is_full(self) -> bool:
        """Looking costs more than a small task does, and memory fills no faster than a few bytes a nanosecond."""
        if monotonic() < self._roomy_until:
            return False
        if (free := self.room - resident()) <= 0 and not self._tidied:
            self._tidied = True
            give_back()
            free = self.room - resident()
        self._roomy_until = monotonic() + min(free / 1e10 / self.jobs, 0.05)
        return free <= 0

    def _held(self, value: object, mappings: list[Mapping]) -> object:
        if isinstance(value, int) or not (mappings or self._is_full()):
            return value
        packed, homes = spilled(Packed.of(value), mappings)
        for mapping in homes:
            mapping.put_away()
        return _Spilled(packed, homes)


def _call(function: Callable[..., Any], finish: Callable[[Any, list[Mapping]], Any], *handles: object) -> Any:
    mappings = list({mapping for each in handles if isinstance(each, _Spilled) for mapping in each.mappings})
    try:
        return finish(function(*(x.packed.value() if isinstance(x, _Spilled) else x for x in handles)), mappings)
    finally:
        for mapping in mappings:
            mapping.put_away()


def _detached(result: object, mappings: list[Mapping]) -> Any:
    """A view of a spilled array would bring its pages back when nothing is there to put them away."""
    return copied(Packed.of(result)).value() if mappings else result
