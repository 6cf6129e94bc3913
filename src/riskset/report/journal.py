"""Finished bootstrap replicates, kept in the output folder until the run ends, so that a rerun can resume."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import numpy as np

from riskset.errors import InputError
from riskset.numerics.arrays import Array

FOLDER = ".riskset-resume"
_SUFFIX = ".replicates"


class Journal:
    """Each file holds whole rows of doubles. Only a run with the same `identity` reads it."""

    def __init__(self, out: Path, identity: object) -> None:
        self.path, self.key = out / FOLDER, sha256(json.dumps(identity).encode()).hexdigest()

    def read(self, name: str, width: int) -> Array:
        self.clear(keep=self.key)
        content = self._file(name).read_bytes() if self._file(name).is_file() else b""
        rows = len(content) // (8 * width) if width else 0
        if len(content) > 8 * width * rows:
            self._file(name).write_bytes(content[: 8 * width * rows])
        return np.frombuffer(content, "<f8", rows * width).reshape(rows, width)

    def append(self, name: str, values: Array) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._file(name).open("ab") as file:
                file.write(values.astype("<f8").tobytes())
        except OSError as error:
            raise InputError.of(
                f"cannot write in {self.path}: {error.strerror}", "check --out, and the free space"
            ) from None

    def clear(self, keep: str | None = None) -> None:
        for file in self.path.glob(f"*{_SUFFIX}"):
            if file.name.partition("-")[0] != keep:
                file.unlink()
        with suppress(OSError):
            self.path.rmdir()

    def _file(self, name: str) -> Path:
        return self.path / f"{self.key}-{name}{_SUFFIX}"
