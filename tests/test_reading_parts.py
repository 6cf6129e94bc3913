"""Joins, wide tables, and files of several pieces."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from reading_support import parts_of, read, refusal, with_x
from riskset.data import cut, source
from riskset.data.parts import Threads


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(cut, "PART_ROWS", 50)
    monkeypatch.setattr(cut, "_MOST_WAYS", 3)
    monkeypatch.setattr(source, "_LEAST_PIECE", 1)


def cohort():
    ids = np.repeat(np.arange(120), np.random.default_rng(1).integers(1, 9, 120))
    table = pl.DataFrame({"id": ids, "x": np.arange(len(ids)), "a": 1, "site": ids // 10})
    return table.with_columns(t=pl.int_range(pl.len()).over("id"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("cluster", ["", "cluster: site"])
@pytest.mark.parametrize("order", ["x", "t", "shuffled", "scattered sites"])
def test_parts_hold_every_row_once_and_whole_clusters(tmp_path, suffix, cluster, order):
    table = cohort().sample(fraction=1, shuffle=True, seed=1) if order == "shuffled" else cohort()
    table = table.with_columns(site=pl.col("id") % 12) if order == "scattered sites" else table
    table = table.sort("t", "x") if order == "t" else table
    getattr(table, f"write_{suffix}")(tmp_path / f"data.{suffix}")
    parts = parts_of(tmp_path, path=f"data.{suffix}", data=cluster)
    key = "site" if cluster else "id"
    assert len(parts) > 5
    assert sum(part[key].n_unique() for part in parts) == table[key].n_unique()
    pooled = pl.concat(parts, how="vertical_relaxed")
    assert pooled.sort("<row>")["x"].to_list() == table["x"].to_list()
    assert order != "x" or all(part["id"].rle().len() == part["id"].n_unique() for part in parts)


def test_a_subject_in_two_clusters_stays_whole(tmp_path):
    table = cohort().with_columns(site=pl.col("x") // 20).sort("site", descending=True)
    assert sum(part["id"].n_unique() for part in parts_of(tmp_path, table.write_csv(), data="cluster: site")) == 120


@pytest.mark.parametrize(("last", "expected"), [("2,5", 2.5), ("300", 300), ("NULL", None), ("1,0", 1)])
def test_a_column_that_changes_late(tmp_path, last, expected):
    assert read(tmp_path, with_x(["1"] * 500 + [last]))["x"].to_list() == [1] * 500 + [expected]


def test_a_column_that_turns_out_to_be_text_is_read_as_written(tmp_path):
    cells = ["01"] * 400 + ["a", "b", "c"] * 200
    assert read(tmp_path, with_x(cells))["x"].to_list() == cells


def test_one_late_date_settles_the_order(tmp_path):
    assert read(tmp_path, with_x(["03/04/2021"] * 400 + ["03/25/2021"]))["x"][0].month == 3


@pytest.mark.parametrize("last", ["<0.5", "1;2"])
def test_a_late_fault_has_its_row(tmp_path, last):
    assert "row 503 of" in refusal(tmp_path, "Title\n" + with_x(["1"] * 500 + [last]))


def test_cells_of_several_lines_across_pieces(tmp_path):
    content = "id,t,a,x,note\n" + "".join(f'{at},0,1,{at},"a\n9,9,9,9,b\n9,9,9,9,c"\n' for at in range(300))
    table = read(tmp_path, content)
    assert table["x"].to_list() == list(range(300))
    assert table["<row>"].to_list() == list(range(2, 902, 3))


def test_a_cluster_too_large_for_the_memory(tmp_path):
    content = cohort().with_columns(site=1).write_csv()
    assert "one `site` has about" in refusal(tmp_path, content, data="cluster: site", runner=Threads(1, 20_000))


@pytest.mark.parametrize("memory", [1 << 30, 5000])
def test_a_join_in_one_block_or_many(tmp_path, memory):
    keys = {"data": "join: [more.csv]", "also": "z", "runner": Threads(1, memory)}
    more = pl.DataFrame({"ID": range(130), "Z": range(1000, 1130), "site": 1}).reverse()
    more.write_csv(tmp_path / "more.csv")
    table = read(tmp_path, cohort().write_csv(), **keys)
    assert table["z"].to_list() == (cohort()["id"] + 1000).to_list()
    more.vstack(more[20]).write_csv(tmp_path / "more.csv")
    assert f"rows 22 and 132 of {tmp_path / 'more.csv'} have the same `id`" in refusal(tmp_path, **keys)
    more.filter(pl.col("ID") != 0).write_csv(tmp_path / "more.csv")
    assert "has no row for the subject in row 2 of" in refusal(tmp_path, **keys)
    more.with_columns(x=1).write_csv(tmp_path / "more.csv")
    assert "`x` is in both" in refusal(tmp_path, **keys)


def test_wide_families_are_typed_together(tmp_path):
    content = "id,z,x0,x1,a1\n7,old,1,2.5,yes\n8,young,,3,0\n"
    keys = {"data": "wide: {x: [x0, x1], a: [null, a1]}", "also": "z"}
    assert read(tmp_path, content, **keys)["<row>", "id", "t", "z", "x", "a"].rows() == [
        (2, "7", 0, "old", 1, None),
        (2, "7", 1, "old", 2.5, 1),
        (3, "8", 0, "young", None, None),
        (3, "8", 1, "young", 3, 0),
    ]
    assert "`x1` is `high`" in refusal(tmp_path, content.replace("2.5", "high"), **keys)
    assert "different lengths" in refusal(tmp_path, data="wide: {x: [x0, x1], a: [a1]}")
    assert "`x0`" in refusal(tmp_path, data="wide: {x: [x0, x1], a: [x0, a1]}", also="z")


@pytest.mark.parametrize("seed", range(6))
def test_any_text_that_a_csv_writer_quotes_comes_back(tmp_path, seed):
    random = np.random.default_rng(seed)
    cells = ["a" + "".join(random.choice(list('ab,;"\n '), random.integers(5))) + "z" for _ in range(300)]
    ending, style = [("\n", "necessary"), ("\r\n", "always")][seed % 2]
    table = pl.DataFrame({"id": range(300), "t": 0, "a": 1, "x": cells})
    found = read(tmp_path, table.write_csv(line_terminator=ending, quote_style=style), data="types: {x: text}")
    assert found["x"].to_list() == cells
    assert found["<row>"].to_list() == np.cumsum([2, *(1 + cell.count("\n") for cell in cells[:-1])]).tolist()


@pytest.mark.parametrize("group", [7, 60, 10_000])
def test_row_groups_of_any_size_with_their_own_dictionaries(tmp_path, group):
    level = pl.when(pl.col("x") % 11 > 0).then(pl.format("level {}", pl.col("x") // 150))
    table = cohort().with_columns(x=level).with_columns(pl.col("x").alias("unused.x"))
    parquet.write_table(table.to_arrow(), tmp_path / "data.parquet", row_group_size=group)
    found = read(tmp_path, path="data.parquet")
    assert found["x"].to_list() == table["x"].to_list()
    assert found["<row>"].to_list() == list(range(1, table.height + 1))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("last", [-5, 2**31 - 1, 2**31, 2**32 + 7, -(2**31) - 1, 2**63 - 1])
def test_whole_ids_of_any_size_stay_as_written(tmp_path, suffix, last):
    table = cohort().with_columns(pl.col("id").replace(119, last)).sort("t", "x")
    getattr(table, f"write_{suffix}")(tmp_path / f"data.{suffix}")
    parts = parts_of(tmp_path, path=f"data.{suffix}")
    assert sum(part["id"].n_unique() for part in parts) == 120
    assert pl.concat(parts, how="vertical_relaxed").sort("<row>")["id"].to_list() == list(map(str, table["id"]))


@pytest.mark.parametrize("end", [127, 128, -128, -129, 32_767, 32_768, -32_769, 2**31, -(2**31), -(2**31) - 1, 2**52])
def test_narrow_types_lose_nothing(tmp_path, end):
    cohort().head(2).with_columns(x=pl.Series([0, end])).write_parquet(tmp_path / "data.parquet")
    assert read(tmp_path, path="data.parquet")["x"].to_list() == [0, end]


@pytest.mark.parametrize("first", ["1", "12"])
@pytest.mark.parametrize("last", ["0x10", "0X1", " 0x10", '"0x10"'])
def test_a_late_cell_is_never_read_as_hexadecimal(tmp_path, first, last):
    assert "row 502" in refusal(tmp_path, with_x([first] * 500 + [last]))


@pytest.mark.parametrize("kind", [pa.decimal256(20, 0), pa.decimal256(76, 38)])
def test_wide_decimals_in_a_large_row_group(tmp_path, kind):
    table = cohort().with_columns(pl.col("id") + 10**17 * (pl.col("id") > 0))
    wide = table.to_arrow().cast(
        pa.schema({name: kind if name in ("id", "x") else pa.int64() for name in table.columns})
    )
    parquet.write_table(wide, tmp_path / "data.parquet")
    assert read(tmp_path, path="data.parquet")["id", "x"].rows() == table.cast({"id": pl.String})["id", "x"].rows()
