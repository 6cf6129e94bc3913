"""How much memory a run may use, and how it is shared between what is kept and the work on it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from riskset.errors import InputError

LEAST_CAP = 400 * 10**6
"""Python and the libraries take a third of this before any data are read."""
_SHARE = 0.75
_LEAST_TASK = 128 << 20
_process = cache(psutil.Process)
_CGROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_cap(given: str | int | None) -> int:
    """In bytes. The default is a share of what is free, or of what the container or the batch job allows."""
    if given is None:
        free = psutil.virtual_memory().available + resident()
        return max(int(_SHARE * min([free, *_group_limits()])), LEAST_CAP)
    size = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(given).strip().lower())
    if not size:
        raise InputError.of(f"`{given}` is not an amount of memory", "write it as in 4GB or 800MB")
    cap = int(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))
    if cap < LEAST_CAP:
        raise InputError.of(f"`{given}` is too little memory", f"allow at least {LEAST_CAP // 10**6}MB")
    return cap


def working_share(cap: int, jobs: int) -> tuple[int, int]:
    """How many tasks can run at once within half of the cap, and the bytes of each."""
    jobs = max(min(jobs, cap // 2 // _LEAST_TASK), 1)
    return jobs, cap // 2 // jobs


def resident() -> int:
    return int(_process(os.getpid()).memory_info().rss)


def give_back() -> None:
    """Return to the system what has been freed."""
    if arrow := sys.modules.get("pyarrow"):
        for pool in (arrow.default_memory_pool(), arrow.system_memory_pool()):
            pool.release_unused()


def _group_limits() -> Iterator[int]:
    """Linux's limits on this process's control group and on those above it, in either version's layout."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.is_file() else ():
        _, controllers, path = line.split(":", 2)
        root, name = (_CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (_CGROUPS, "memory.max")
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if not controllers or "memory" in controllers else ():
            with suppress(OSError, ValueError):
                yield int((root / folder / name).read_text())
