"""Spilling to disk changes no number, and leaves nothing behind."""

import errno
import gc
import weakref
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import riskset
from riskset.data import cut, ids, mapped, memory, source
from riskset.data.capped import Capped
from riskset.data.parts import Parts
from riskset.errors import InputError
from support import ROOT


@pytest.fixture
def files(monkeypatch, tmp_path):
    """The spill files that are still alive. Even the smallest value gets one."""
    alive, write = weakref.WeakSet(), mapped._written

    def noted(buffers):
        mapping, offsets = write(buffers)
        alive.add(mapping)
        return mapping, offsets

    monkeypatch.setattr(mapped, "LEAST_FILE", 1)
    monkeypatch.setattr(mapped, "_written", noted)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return alive


def spilled(*values):
    runner = Capped(2, 1 << 30, room=0)
    return Parts(runner, runner.store(values))


def test_every_kind_of_value_comes_back(files, tmp_path):
    @dataclass
    class Local:
        table: pl.DataFrame
        arrays: dict
        function: object

        @cached_property
        def cached(self):
            return 1

    table = pl.DataFrame(
        {
            "text": ["a long text that is not inlined", None, "b"],
            "factor": pl.Series(["x", "y", None], dtype=pl.Categorical),
            "enum": pl.Series(["y", None, "x"], dtype=pl.Enum(["y", "x"])),
            "truth": [True, None, False],
            "date": [date(2020, 1, 1)] * 3,
            "list": [[1], [], [2, 3]],
            "null": [None] * 3,
        }
    )
    square = np.arange(12.0).reshape(3, 4)
    arrays = {"c": square, "f": square.T, "strided": square[:, ::2], "empty": square[:0], "text": np.array(["a"])}
    parts = spilled(Local(table[1:].vstack(table), arrays, lambda: 5), Local(table.clear(), {}, None))
    assert parts.total(lambda each: each.cached) == 2
    back, empty = parts.derive(lambda each: each).each(lambda each: each)
    assert_frame_equal(back.table, table[1:].vstack(table))
    assert_frame_equal(empty.table, table.clear())
    assert all(np.array_equal(back.arrays[name], arrays[name]) for name in arrays)
    assert back.function() == 5 and "cached" not in vars(back)
    assert files and not list(tmp_path.iterdir())


def test_shared_buffers_are_written_once_and_freed_with_their_handles(files):
    size = 10_000
    table = pl.DataFrame({"x": np.arange(size)}).with_columns(
        id=pl.col("x").cast(pl.String), site=pl.lit("a", pl.Categorical)
    )
    parts = spilled(table)
    before = sum(map(len, files))
    wider, total = parts.derive_and_total(lambda frame: (frame.with_columns(y=pl.col("x") * 2.0), frame["x"].sum()))
    views = wider.derive(lambda frame: frame["y"].to_numpy()[::2])
    landmarks = views.total(lambda y: y[::1000])
    assert (total, sum(map(len, files)) - before) == (size * (size - 1) // 2, 8 * size)
    gc.disable()
    try:
        del parts, wider
        assert sum(map(len, files)) == 8 * size
        del views
        assert not files
    finally:
        gc.enable()
    assert landmarks.tolist() == [0, 4000, 8000, 12000, 16000]


@pytest.mark.parametrize("room", [0, 1 << 60])
def test_coded_ids_change_nothing(files, monkeypatch, room):
    study = ROOT / "configs" / "when_to_start.yaml"
    table = pl.read_csv(ROOT / "sample_data" / "when_to_start.csv").with_columns(id=pl.format("p{}", "id"))
    plain = riskset.build(study, table)
    monkeypatch.setattr(ids, "LEAST_ROWS", 1)
    monkeypatch.setattr(ids, "_BYTES_AN_ID", 1)
    monkeypatch.setattr("riskset.api.runner_for", lambda **_: Capped(1, 1 << 30, room))
    found = riskset.build(study, table)
    assert found.built.parts[0].total(lambda frame: isinstance(frame["id"].dtype, pl.Categorical))
    assert_frame_equal(found.estimates, plain.estimates)
    assert_frame_equal(found.rows(), plain.rows())


def test_a_full_disk(files, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(mapped.tempfile, "TemporaryFile", full)
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        spilled(np.ones(10))


@pytest.mark.parametrize("name", ["cohort", "two_decisions", "mgus", "blues"])
def test_the_same_numbers_spilled(files, monkeypatch, name):
    study = ROOT / "configs" / f"{name}.yaml"
    whole = riskset.fit(study, report=False)
    assert not files
    monkeypatch.setattr(cut, "PART_ROWS", whole.rows().height // 2)
    monkeypatch.setattr(source, "_LEAST_PIECE", 1)
    monkeypatch.setattr("riskset.data.capped.resident", lambda: 1 << 60)
    found = riskset.fit(study, report=False, memory="1GB")
    assert files
    assert_frame_equal(found.estimates, whole.estimates, rel_tol=1e-6, abs_tol=1e-8)
    assert_frame_equal(found.rows(), whole.rows(), rel_tol=1e-6, abs_tol=1e-8)


@pytest.mark.parametrize(("given", "size"), [("4GB", 4e9), ("1.5 gib", 1.5 * 2**30), ("800M", 8e8), (10**9, 1e9)])
def test_amounts_of_memory(given, size):
    assert memory.memory_cap(given) == size


@pytest.mark.parametrize("given", ["4", "10MB", "much", "-1GB", ""])
def test_impossible_amounts_of_memory(given):
    with pytest.raises(InputError, match="memory"):
        memory.memory_cap(given)


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_the_default_respects_a_container(tmp_path, monkeypatch, line, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("600000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"3:cpu:/other\n{line}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert memory.memory_cap(None) == 450_000_000


def test_a_small_cap_runs_fewer_tasks_at_once():
    assert memory.working_share(10**9, 64) == (3, 10**9 // 6)
