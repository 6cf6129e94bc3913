"""Times riskset beside whichever peers are installed, as whole processes, and checks that their answers agree.

Prints the table of docs/performance.md. Python peers need glum in this environment; R peers are looked for by the
Rscript on PATH, or by each one given with --rscript.
"""

import argparse
import csv
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
RISKSET = Path(sys.executable).with_name("riskset")
NUMBER = r"(-?\d+\.\d+)"


@dataclass(frozen=True)
class Job:
    name: str
    subjects: int
    study: str
    peer: str
    """The package that the peer needs."""
    script: tuple[str, ...]
    answer: tuple[str, ...] = ()
    """The keys of one row of estimates.csv."""
    pattern: str = ""
    """Where the peer prints the same number."""
    tolerance: float = 1e-5
    only: tuple[str, ...] = ()

    @property
    def kind(self):
        return self.study if self.study in ("histories", "visits") else "cohort"


def history(name, subjects, peer, *answer):
    return Job(name, subjects, "histories", peer, ("histories_peer.R", name), *answer, only=("--only", name))


MSM = ("glum", ("msm_peer.py",), ("msm", "risk_difference", "", "always vs never", "59"), f"risk_difference {NUMBER}")
TMLE = (
    "ltmle",
    ("tmle_peer.R",),
    ("tmle", "risk_difference", "", "always vs never", "11"),
    f"risk_difference {NUMBER}",
)
SMOKER = ("coefficient", "smoker", "healthy->ill", ""), f"healthy ill smoker {NUMBER}"
JOBS = [
    *(Job("msm", size, "cohort", *MSM) for size in (25_000, 250_000)),
    Job("bootstrap", 25_000, "bootstrap", *MSM),
    *(Job("tmle", size, "tmle", *TMLE) for size in (25_000, 250_000)),
    history("cox", 1_000_000, "survival", ("cox", *SMOKER[0]), SMOKER[1]),
    # flexsurv's optimiser stops about here.
    history("gompertz", 200_000, "flexsurv", ("gompertz", *SMOKER[0]), SMOKER[1], 1e-3),
    history("occupancy", 50_000, "survival", ("occupancy", "probability", "", "healthy", "60"), rf"\[1,\] +{NUMBER}"),
    # JM's nearest model has dropout in continuous time, so only the outcome's coefficients can be compared, roughly.
    Job(
        "visits",
        2_000,
        "visits",
        "JM",
        ("visits_peer.R",),
        ("joint", "coefficient", "age", "outcome", ""),
        rf"\nage +{NUMBER}",
        0.05,
    ),
    Job("audit", 250_000, "cohort", "polars", ("read_peer.py",)),
]


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    gigabytes: float
    output: str


def timed(command, runs, out=None):
    """The quickest of some runs."""
    found = []
    for _ in range(runs):
        if out:
            shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{output}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        found.append(Timing(time.perf_counter() - start, peak / 1e9, output))
    return min(found)


def interpreter(job, rscripts):
    if job.script[0].endswith(".py"):
        return sys.executable if find_spec(job.peer) else None
    loads = (
        each
        for each in rscripts
        if not subprocess.run([each, "-e", f"library({job.peer})"], capture_output=True).returncode
    )
    return next(loads, None)


def compare(job, folder, given):
    data, out = folder / f"{job.kind}{job.subjects}.csv", folder / "out"
    if not data.exists():
        timed([sys.executable, HERE / "make_data.py", job.kind, str(job.subjects), data], 1)
    verb = "audit" if job.name == "audit" else "fit"
    ours = timed(
        [RISKSET, verb, HERE / f"jobs/{job.study}.yaml", "--data", data, "--out", out, "--no-report", *job.only],
        given.runs,
        out,
    )
    cells = [job.name, f"{job.subjects:,}", f"{ours.seconds:.2f}", f"{ours.gigabytes:.2f}", job.peer]
    if not (program := interpreter(job, given.rscript or list(filter(None, [shutil.which("Rscript")])))):
        return [*cells, "not installed", "", "", ""]
    peer = timed([program, HERE / "peers" / job.script[0], *job.script[1:], data], given.peer_runs)
    seconds = 200 * float(re.search(f"fitting {NUMBER}", peer.output)[1]) if job.name == "bootstrap" else peer.seconds
    gap = ""
    if job.answer:
        with (out / "estimates.csv").open(newline="") as file:
            (own,) = (float(row[5]) for row in csv.reader(file) if tuple(row[:5]) == job.answer)
        theirs = float(re.search(job.pattern, peer.output)[1])
        if not math.isclose(own, theirs, rel_tol=job.tolerance):
            sys.exit(f"{job.name}: riskset gives {own}, and {job.peer} {theirs}")
        gap = f"{abs(own / theirs - 1):.0e}"
    return [
        *cells,
        f"{seconds:.1f}",
        f"{peer.gigabytes:.2f}",
        f"{seconds / ours.seconds:.{1 + (job.name == 'audit')}f}",
        gap,
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(dict.fromkeys(job.name for job in JOBS))}")
    parser.add_argument("--data", type=Path, help="keep the simulated data in this folder, for the next run")
    parser.add_argument("--rscript", action="append", help="an Rscript to look for R peers with; repeat for more")
    parser.add_argument("--runs", type=int, default=2, help="report the quickest of so many runs of riskset")
    parser.add_argument("--peer-runs", type=int, default=2, help="and of each peer")
    given = parser.parse_args()
    print("| job | subjects | seconds | peak GB | peer | its seconds | its peak GB | times faster | relative gap |")
    print("| --- | --: | --: | --: | --- | --: | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := given.data or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for job in (job for job in JOBS if job.name in given.jobs or not given.jobs):
            print("|", " | ".join(compare(job, folder, given)), "|", flush=True)
