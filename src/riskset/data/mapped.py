"""Moving the buffers of arrays and tables into a memory-mapped file.

The file has no name, so nobody else can open it, and the system frees it when the last array in it goes or the
process ends. Buffers that already lie in such a file stay where they are.
"""

import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from riskset.data.packing import Packed, is_data
from riskset.errors import InputError
from riskset.numerics.arrays import Array

LEAST_FILE = 1 << 15
"""Fewer bytes than this are not worth a file."""
_ALIGNMENT = 64


class Mapping(mmap.mmap):
    start: int

    def holds(self, buffer: Array) -> bool:
        return bool(self.start <= buffer.ctypes.data < self.start + len(self))

    def put_away(self) -> None:
        """Pages that were read count as the process's memory until this. They come back when they are next read."""
        if sys.platform != "win32":
            self.madvise(mmap.MADV_DONTNEED)


def spilled(packed: Packed, known: Collection[Mapping]) -> tuple[Packed, list[Mapping]]:
    """The same value on disk, with the mappings that hold it."""
    used: set[Mapping] = set()
    fresh: dict[tuple[int, int], Array] = {}

    def note(buffer: Array) -> Array:
        homes = [mapping for mapping in known if mapping.holds(buffer)]
        used.update(homes)
        if buffer.size and not homes:
            fresh[_identity(buffer)] = buffer
        return buffer

    builders = [_taken_apart(leaf, note, known) for leaf in packed.leaves]
    if sum(map(len, fresh.values())) < LEAST_FILE:
        moved = {key: buffer.copy() for key, buffer in fresh.items()}
    else:
        mapping, offsets = _written(fresh.values())
        used.add(mapping)
        moved = {key: np.frombuffer(mapping, np.uint8, key[1], at) for key, at in zip(fresh, offsets, strict=True)}
    leaves = [build(lambda buffer: moved.get(_identity(buffer), buffer)) for build in builders]
    return Packed(packed.outline, leaves), list(used)


def copied(packed: Packed) -> Packed:
    """The same value, with nothing of it in a mapped file."""
    return Packed(packed.outline, [_copy(leaf) if is_data(leaf) else leaf for leaf in packed.leaves])


def _copy(leaf: Array | pl.DataFrame | pl.Series) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else pickle.loads(pickle.dumps(leaf))


Mover = Callable[[Array], Array]


def _taken_apart(leaf: Any, note: Mover, known: Collection[Mapping]) -> Callable[[Mover], Any]:
    """Show `note` each buffer of a leaf, and return what builds the leaf again on moved buffers."""
    if isinstance(leaf, pl.DataFrame) and leaf.width:
        columns = [_taken_apart(column, note, known) for column in leaf]
        return lambda move: pl.DataFrame([build(move) for build in columns])
    if isinstance(leaf, pl.Series) and len(leaf) and leaf.dtype not in (pl.Null, pl.Object):
        coded = isinstance(leaf.dtype, pl.Categorical | pl.Enum)
        arrow = _pickled((leaf.to_physical() if coded else leaf).to_arrow(compat_level=pl.CompatLevel.newest()), note)

        def build(move: Mover) -> pl.Series:
            values = pl.Series(leaf.name, arrow(move))
            return values.cat.to(leaf.dtype) if coded else values

        return build
    if isinstance(leaf, np.ndarray) and is_data(leaf):
        if not any(mapping.holds(leaf) for mapping in known):
            return _pickled(leaf if leaf.flags.forc else leaf.copy(), note)
        note(leaf)
    return lambda _: leaf


def _pickled(array: object, note: Mover) -> Callable[[Mover], Any]:
    found: list[pickle.PickleBuffer] = []
    outline = pickle.dumps(array, 5, buffer_callback=found.append)
    buffers = [note(np.frombuffer(each.raw(), np.uint8)) for each in found]
    return lambda move: pickle.loads(outline, buffers=map(move, buffers))


def _identity(buffer: Array) -> tuple[int, int]:
    return buffer.ctypes.data, buffer.nbytes


def _written(buffers: Collection[Array]) -> tuple[Mapping, list[int]]:
    folder = _folder()
    try:
        with tempfile.TemporaryFile(dir=folder, prefix="riskset-") as file:
            offsets = []
            for buffer in buffers:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                offsets.append(file.tell())
                file.write(buffer.data)
            file.flush()
            mapping = Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        message = f"the data do not fit in the allowed memory, and cannot be spilled to {folder}: {error.strerror}"
        raise InputError.of(
            message, "free some space, set TMPDIR to a folder on a larger disk, or raise --memory"
        ) from None
    mapping.start = np.frombuffer(mapping, np.uint8).ctypes.data
    return mapping, offsets


def _folder() -> str:
    _allow_many_files()
    # /tmp is often held in memory itself.
    return os.environ.get("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir())


@cache
def _allow_many_files() -> None:
    """Each mapping keeps a file open."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (10_240, 65_536):
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted if hard < 0 else min(wanted, hard)), hard))
