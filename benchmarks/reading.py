"""Time the reading of a clean file against polars alone: reading.py FILE... (cohorts from make_data.py).

Each reading runs in a process of its own, after the imports. riskset's includes checking every cell and cutting the
rows into parts.
"""

import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import polars as pl

import riskset
from riskset.data.runners import runner_for
from riskset.data.source import read_parts

STUDY = Path(__file__).parent / "jobs" / "cohort.yaml"
REPEATS = 7


def measure(reader: str, path: Path) -> tuple[float, float, float, int]:
    """Wall seconds, CPU seconds, peak GB and rows."""
    study = riskset.load(STUDY)
    import_module(f"riskset.data.formats.{'columnar' if path.suffix == '.parquet' else 'delimited'}")
    wall, cpu = time.perf_counter(), time.process_time()
    if reader == "riskset":
        rows = read_parts(study, path, runner_for()).total(len)
    else:
        rows = len(pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - wall, time.process_time() - cpu, peak / 1e9, rows


def main(paths: list[Path]) -> None:
    print("| file | reader | rows | seconds | CPU seconds | peak GB |\n| --- | --- | --- | --- | --- | --- |")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for path in paths:
            runs = {"polars": [], "riskset": []}
            for _ in range(REPEATS):
                for reader, found in runs.items():
                    found.append(pool.submit(measure, reader, path).result())
            for reader, found in runs.items():
                wall, cpu, peak, rows = map(statistics.median, zip(*found, strict=True))
                print(f"| {path.name} | {reader} | {rows:,} | {wall:.2f} | {cpu:.2f} | {peak:.2f} |")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
