"""Any value, taken apart into its arrays and a small pickle of the rest. It makes sense only in this process."""

import pickle
from dataclasses import dataclass
from io import BytesIO
from types import FunctionType
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from riskset.language.syntax import Node

_BY_REFERENCE = (FunctionType, type, pl.Expr, pl.DataType, BaseModel, Node)


@dataclass(frozen=True)
class Packed:
    outline: bytes
    leaves: list[Any]
    """The arrays, series and tables, and the things that are shared and need no copy."""

    @classmethod
    def of(cls, value: object) -> "Packed":
        packer = _Packer(file := BytesIO())
        packer.dump(value)
        return cls(file.getvalue(), [leaf for _, leaf in packer.leaves.values()])

    def value(self) -> Any:
        """A new object each time, so that nothing that a task caches on it is kept."""
        unpacker = _Unpacker(BytesIO(self.outline))
        unpacker.leaves = self.leaves
        return unpacker.load()

    @property
    def size(self) -> int:
        sizes = (x.nbytes if isinstance(x, np.ndarray) else x.estimated_size() for x in self.leaves if is_data(x))
        return len(self.outline) + int(sum(sizes))


def is_data(value: object) -> bool:
    return isinstance(value, pl.DataFrame | pl.Series) or (type(value) is np.ndarray and not value.dtype.hasobject)


class _Packer(pickle.Pickler):
    def __init__(self, file: BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.leaves: dict[int, tuple[int, object]] = {}

    def persistent_id(self, value: object) -> int | None:
        if is_data(value) or isinstance(value, _BY_REFERENCE):
            return self.leaves.setdefault(id(value), (len(self.leaves), value))[0]
        return None


class _Unpacker(pickle.Unpickler):
    leaves: list[Any]

    def persistent_load(self, number: int) -> Any:
        return self.leaves[number]
