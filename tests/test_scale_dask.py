"""A real scheduler and two worker processes, on loopback."""

import socket
import subprocess
import sys
from functools import partial
from itertools import count

import pytest
from polars.testing import assert_frame_equal

import riskset
from riskset.data import cut, ids, source
from riskset.errors import InputError
from riskset.models import problem
from support import ROOT, run, used, write_study

distributed = pytest.importorskip("distributed")
from riskset.data import cluster  # noqa: E402

STUDY = ROOT / "configs" / "cohort.yaml"


def scheduler_alone():
    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": 50}
    return distributed.LocalCluster(n_workers=0, host="127.0.0.1", **options)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The scheduler's address and the workers' processes."""
    options = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with scheduler_alone() as local, distributed.Client(local, set_as_default=False) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, *options]
        folder = tmp_path_factory.mktemp("workers")
        workers = [subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield local.scheduler_address, workers, client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture(autouse=True)
def several_parts(monkeypatch):
    monkeypatch.setattr(cut, "PART_ROWS", len((ROOT / "sample_data/cohort.csv").read_bytes().splitlines()) // 3)
    monkeypatch.setattr(source, "_LEAST_PIECE", 1)


def test_unsorted_rows_text_and_a_join(running, tmp_path, monkeypatch):
    monkeypatch.setattr(cut, "PART_ROWS", 100)
    rows = (f"P{at},{t},{(at * at + t) % 3 % 2}\n" for t in range(3) for at in range(100))
    (tmp_path / "data.csv").write_text("id,t,a\n" + "".join(rows))
    (tmp_path / "more.csv").write_text("id,site\n" + "".join(f"P{at},{'cab'[at % 7 % 3]}\n" for at in range(100)))
    text = """
        design: person_periods
        data: {path: data.csv, subject: id, join: more.csv}
        timing: {index: t, baseline: site, order: [a]}
        treatment: {column: a, model: site + t}
    """
    study = write_study(tmp_path, text)
    monkeypatch.setattr(ids, "LEAST_ROWS", 1)
    monkeypatch.setattr(ids, "_BYTES_AN_ID", 1)
    assert_frame_equal(riskset.fit(study, scheduler=running[0]).estimates, riskset.fit(study).estimates)
    with (tmp_path / "more.csv").open("a") as file:
        file.write("P1,c\n")
    with pytest.raises(InputError, match="rows 3 and 102"):
        riskset.fit(study, scheduler=running[0])


@pytest.mark.parametrize("name", ["mgus", "blues"])
def test_the_other_designs(running, monkeypatch, name):
    study = ROOT / "configs" / f"{name}.yaml"
    expected = riskset.fit(study, report=False, only=list(riskset.load(study).analyses)[:1])
    monkeypatch.setattr(cut, "PART_ROWS", expected.rows().height // 2)
    found = riskset.fit(study, report=False, only=list(expected.study.analyses)[:1], scheduler=running[0])
    assert len(found.built.parts[0]) > 1
    assert_frame_equal(found.estimates, expected.estimates, rel_tol=1e-6, abs_tol=1e-8)


def test_the_shortcuts_of_large_fits(running, monkeypatch):
    expected = riskset.fit(STUDY, report=False)
    monkeypatch.setattr(problem, "_TABULATED_ROWS", 1)
    tables = used(monkeypatch, problem, "tabulated")
    found = riskset.fit(STUDY, report=False, scheduler=running[0])
    assert any(tables)
    assert_frame_equal(found.estimates, expected.estimates, rel_tol=1e-6, abs_tol=1e-8)


def test_another_version_on_a_worker(running, monkeypatch):
    address, _, client = running

    def pretend(polars):
        from riskset.data.cluster import _versions

        _versions()["polars"] = polars

    ours = cluster._versions()["polars"]
    client.run(pretend, "0.1")
    result = run("audit", STUDY, "--scheduler", address)
    client.run(pretend, ours)
    assert (result.exit_code, f"has polars 0.1, not {ours}" in result.output) == (2, True)


def test_the_same_numbers_though_a_worker_is_killed_during_the_fit(running, monkeypatch, tmp_path):
    address, workers, client = running
    text = STUDY.read_text().replace(
        "method: pooled_logistic", "method: pooled_logistic\n    bootstrap: {replicates: 5}"
    )
    assert "bootstrap" in text
    fit = partial(riskset.fit, write_study(tmp_path, text), ROOT / "sample_data/cohort.csv", report=False)
    calls, submit, held = count(), cluster.Cluster._submit, []

    def submit_and_kill(self, function, handles):
        futures = submit(self, function, handles)
        if next(calls) == 40:
            # The one that holds most has the most to make again.
            held.append(max(client.has_what().items(), key=lambda item: len(item[1])))
            (pid,) = client.run(lambda: __import__("os").getpid(), workers=[held[0][0]]).values()
            next(worker for worker in workers if worker.pid == pid).kill()
        return futures

    monkeypatch.setattr(cluster.Cluster, "_submit", submit_and_kill)
    found, expected = fit(scheduler=address), fit()
    assert held[0][1] and next(calls) > 60 and len(client.nthreads()) == 1
    assert_frame_equal(found.estimates, expected.estimates, rel_tol=1e-9)
    assert_frame_equal(found.rows(), expected.rows(), rel_tol=1e-9)


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run("fit", STUDY, "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert (result.exit_code, "cannot reach" in result.output) == (2, True)


def test_a_scheduler_without_workers(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.1)
    with scheduler_alone() as local, pytest.raises(InputError, match="has no workers"):
        riskset.fit(STUDY, scheduler=local.scheduler_address)


@pytest.mark.parametrize("address", ["", " ", "tcp://", ":8786"])
def test_there_is_no_default_address(address, monkeypatch):
    monkeypatch.setattr(cluster, "Client", None)
    with pytest.raises(InputError, match="not a scheduler's address"):
        riskset.fit(STUDY, scheduler=address)
