"""The output folder: files appear whole or not at all, and only riskset's own are ever replaced or removed."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from riskset.errors import InputError

LEDGER = ".riskset"
"""Lists the files that riskset wrote here, each before it appears."""
PRIVATE = "private"


class Folder:
    """Opening a folder removes what an earlier run left in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written: list[str] = []
        with self._explained():
            for name in reversed(self._earlier()):
                self._remove(name)
            (path / LEDGER).unlink(missing_ok=True)

    @contextmanager
    def creating(self, *names: str) -> Iterator[list[Path]]:
        """Temporary paths, whose files take these names once all are written."""
        targets = [self.path / name for name in names]
        staged = list(map(_staging, targets))
        with self._explained():
            if taken := [name for name in names if (self.path / name).exists() and name not in self._written]:
                message = f"{self.path / taken[0]} exists, and riskset did not write it"
                raise InputError.of(message, "move it away, or choose another --out")
            self.path.mkdir(parents=True, exist_ok=True)
            if any(name.startswith(f"{PRIVATE}/") for name in names):
                (self.path / PRIVATE).mkdir(mode=0o700, exist_ok=True)
            self._written += [name for name in names if name not in self._written]
            _staging(self.path / LEDGER).write_text(json.dumps(self._written))
            _staging(self.path / LEDGER).replace(self.path / LEDGER)
            try:
                for target in targets:
                    target.parent.mkdir(exist_ok=True)
                yield staged
                for source, target in zip(staged, targets, strict=True):
                    source.replace(target)
            finally:
                for source in staged:
                    source.unlink(missing_ok=True)

    def write(self, name: str, text: str) -> None:
        with self.creating(name) as (path,):
            path.write_text(text, encoding="utf-8")

    def _earlier(self) -> list[str]:
        if not (self.path / LEDGER).is_file():
            return []
        try:
            names = [Path(name) for name in json.loads((self.path / LEDGER).read_bytes())]
        except (ValueError, TypeError):
            raise InputError.of(
                f"{self.path / LEDGER} is damaged", "empty the folder, or choose another --out"
            ) from None
        root = self.path.resolve()
        return [str(name) for name in names if (root / name).parent.resolve().is_relative_to(root)]

    def _remove(self, name: str) -> None:
        for path in (self.path / name, _staging(self.path / name)):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise InputError.of(f"cannot write in {self.path}: {reason}", "check --out, and the free space") from None


def _staging(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")
