"""What a run read, and with which versions."""

import platform
from concurrent.futures import Future
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from threading import Thread

import polars as pl

from riskset.data.source import Source, input_files
from riskset.errors import InputError
from riskset.spec.study import Study

FORMAT = 1
Manifest = dict[str, object]


def begin_manifest(command: str, study: Study, source: Source | None) -> Future[Manifest]:
    """The data are hashed while the run goes on, by a thread that a failing run need not wait for."""
    future: Future[Manifest] = Future()

    def work() -> None:
        try:
            future.set_result(_manifest(command, study, source))
        except OSError as error:
            future.set_exception(InputError.of(f"cannot read {error.filename} again: {error.strerror}", "run again"))
        except Exception as error:
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future


def _manifest(command: str, study: Study, source: Source | None) -> Manifest:
    seeds = {str(name): each.bootstrap.seed for name, each in study.analyses.items() if each.bootstrap}
    return {
        "format": FORMAT,
        "command": command,
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("riskset", "polars", "numpy")},
        "seed": seeds,
        "study": {"file": Path(study.document.file).name, "sha256": sha256(study.document.source.encode()).hexdigest()},
        "data": [] if source is None else _data_hashes(study, source),
    }


def _data_hashes(study: Study, source: Source) -> list[dict[str, str | None]]:
    """A table in memory has no file, and is hashed in Arrow's format."""
    hashes: list[dict[str, str | None]] = []
    if isinstance(source, pl.DataFrame):
        stream = source.write_ipc(None, compat_level=pl.CompatLevel.oldest())
        hashes.append({"file": None, "sha256": sha256(stream.getbuffer()).hexdigest()})
    for path in input_files(study, source):
        digest = sha256()
        with path.open("rb") as file:
            # After each of `file_digest`'s small reads, this thread would wait for the interpreter's lock.
            while chunk := file.read(1 << 23):
                digest.update(chunk)
        hashes.append({"file": path.name, "sha256": digest.hexdigest()})
    return hashes
