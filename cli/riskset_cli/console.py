"""A command's surroundings: its consoles, its progress bars and its exit code."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import TextIO

import typer
from rich.console import Console

PIPE_WIDTH = 120
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def stdout() -> Console:
    return _console(sys.stdout)


def stderr() -> Console:
    return _console(sys.stderr)


def _console(stream: TextIO) -> Console:
    """Without any escape code in a pipe or under NO_COLOR, where rich alone would still use bold."""
    if isinstance(stream, TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return Console(
        stderr=stream is sys.stderr,
        highlight=False,
        markup=False,
        emoji=False,
        force_terminal=False if os.environ.get("NO_COLOR") else None,
        width=None if stream.isatty() or "COLUMNS" in os.environ else PIPE_WIDTH,
    )


@contextmanager
def running(jobs: int | None = None, quiet: bool = False, show_rows: bool = False) -> Iterator[None]:
    """Show the library's progress, and turn its errors into messages and exit codes."""
    # Both libraries size their thread pools when they are imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if jobs:
        os.environ["POLARS_MAX_THREADS"] = str(jobs)
    _keep_freed_memory()
    # Imports make many objects and no garbage, so the collector need not look at them, now or at exit.
    gc.disable()
    from riskset import AuditError, RisksetError, progress
    from riskset.report import terminal

    gc.freeze()
    gc.enable()

    try:
        with progress.shown_on(_bar if stderr().is_terminal and not quiet else None):
            yield
    except KeyboardInterrupt:
        stderr().print("Interrupted. A rerun with the same --out resumes any bootstrap.")
        raise typer.Exit(130) from None
    except AuditError as error:
        terminal.print_audit(stdout(), error.audit, show_rows)
        raise typer.Exit(error.exit_code) from None
    except RisksetError as error:
        terminal.print_problems(stderr(), error.problems)
        raise typer.Exit(error.exit_code) from None


def _keep_freed_memory() -> None:
    """The allocators of polars and glibc would hand each freed array back, and pay for every page of the next one."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "oversize_threshold:0")
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in ((_TRIM_THRESHOLD, 64 << 20), (_MMAP_THRESHOLD, 32 << 20)):
            ctypes.CDLL(None).mallopt(parameter, size)


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

    from riskset.report.terminal import plain

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeRemainingColumn() if total else TimeElapsedColumn(),
    )
    with Progress(*columns, console=stderr(), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain(description).plain, total=total)
        yield lambda done: bar.advance(task, done)
