"""The same table, saved in many ways."""

import gzip
import struct
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import polars_readstat
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import feather, parquet

from reading_support import parts_of, read, refusal, study_of, with_x
from riskset.data.source import input_files, resolve

ROWS = [("1", 0, 2.7, 1), ("1", 1, None, 0), ("2", 0, -3.0, 1)]
TABLE = pl.DataFrame(ROWS, ["id", "t", "x", "a"], orient="row").with_columns(pl.col("id").cast(pl.Float64))
PLAIN = "id,t,x,a\n1,0,2.7,1\n1,1,,0\n2,0,-3,1\n"


def cells(table):
    return table["id", "t", "x", "a"].rows()


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (PLAIN.rstrip(), [2, 3, 4]),
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), [2, 3, 4]),
        (PLAIN.replace("\n", "\r"), [2, 3, 4]),
        (PLAIN.replace("\n", "\n\n"), [3, 5, 7]),
        (PLAIN.replace("\n", "\n  \n,,\n"), [4, 7, 10]),
        ("sep=;\n" + PLAIN.replace(",", ";").replace(".", ","), [3, 4, 5]),
        ('Extract of "id", 2020\n\nid\n' + PLAIN.replace(",", "\t"), [5, 6, 7]),
        (PLAIN.replace(",", "|"), [2, 3, 4]),
        (PLAIN.replace(",", ", "), [2, 3, 4]),
        (PLAIN.replace("\n", ",\n").replace("a,", "a"), [2, 3, 4]),
        (PLAIN.replace("a\n", "a,\n"), [2, 3, 4]),
        ('"ID", "T", "X", "A"\n"1", "0", "2.7", "1"\n"1", "1", "", "0"\n"2", "0", "-3", "1"\n', [2, 3, 4]),
        ('id,t,x,a,n,n\n1,0,2.7,1,"two\nlines, ""here""",\n1,1,,0,5" tall,\n2,0,-3,1,,\n', [2, 4, 5]),
        (b"id,t,x,a,caf\xe9\n1,0,2.7,1,\xe9\n1,1,,0,\n2,0,-3,1,\n", [2, 3, 4]),
    ],
)
def test_layouts_of_text_and_their_row_numbers(tmp_path, content, rows):
    for path, packed in (("data.csv", lambda x: x), ("data.csv.gz", gzip.compress)):
        table = read(tmp_path, packed(content if isinstance(content, bytes) else content.encode()), path=path)
        assert cells(table) == ROWS
        assert table["<row>"].to_list() == rows


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (PLAIN + "3,0", ["row 5", "2 cells", "cut off"]),
        (PLAIN.replace("2.7", "2,7"), ["row 2", "5 cells"]),
        (PLAIN + '3,0,1,"1\n', ["row 5", "never closed"]),
        ('id,t,x,a,n\n1,0,1,1,"a\n2,0,1,1,b\n3,0,1,1,"c\n', ["row 2", "quote"]),
        ("id,t,x,a,x\n1,0,1,1,2\n", ["2 columns", "`x`"]),
        ("id,t,X,a, X\n1,0,1,1,2\n", ["2 columns", "`X`"]),
        ("id,t,xx,a\n1,0,1,1\n", ["no column `x`", "`xx`"]),
        ("id,t,x,a\n\n,,,\n", ["no rows"]),
        ("id,t,x,a", ["no rows"]),
        ("\n", ["empty"]),
        (with_x(["a", "é"]).encode("cp1252"), ["row 3", "`x`", "data.encoding"]),
        (PLAIN.encode("utf-16"), ["data.encoding"]),
    ],
)
def test_broken_text_is_refused(tmp_path, content, says):
    message = refusal(tmp_path, content)
    assert all(each in message for each in ["data.csv", *says])


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_a_named_encoding(tmp_path, encoding):
    table = read(tmp_path, with_x(["a", "é"]).encode(encoding), data=f"encoding: {encoding}")
    assert table["x"].to_list() == ["a", "é"]


WRITERS = {
    "csv.gz": lambda table, path: path.write_bytes(gzip.compress(PLAIN.encode())),
    "parquet": pl.DataFrame.write_parquet,
    "feather": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
    "xlsx": pl.DataFrame.write_excel,
    "dta": lambda table, path: polars_readstat.write_readstat(table.cast({"x": pl.Float32}), str(path)),
    "sav": lambda table, path: polars_readstat.write_readstat(table, str(path)),
    "xpt": lambda table, path: polars_readstat.write_xpt(table, str(path)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_formats_whole_and_cut_off(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    WRITERS[suffix](TABLE, path)
    assert cells(read(tmp_path, path=path.name)) == ROWS
    path.write_bytes(path.read_bytes()[: -{"dta": 150, "xpt": 90}.get(suffix, 20)])
    assert path.name in refusal(tmp_path, path=path.name)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pl.Series([Decimal("2.50")]), 2.5),
        (pl.Series([200], dtype=pl.UInt8), 200),
        (pl.Series([float("nan")]), None),
        (pl.Series(["2.5"]), 2.5),
        (pl.Series(["b"], dtype=pl.Enum(["b", "a"])), "b"),
        (pl.Series(["b"], dtype=pl.Categorical("named")), "b"),
        (pl.Series([datetime(2021, 3, 4)]), date(2021, 3, 4)),
        (pl.Series([datetime(2021, 3, 4, 9)]).dt.replace_time_zone("Europe/Paris"), datetime(2021, 3, 4, 8)),
    ],
)
def test_parquet_types(tmp_path, values, expected):
    TABLE.head(1).with_columns(x=values).write_parquet(tmp_path / "data.parquet")
    assert read(tmp_path, path="data.parquet")["x"].to_list() == [expected]


def test_an_id_that_its_type_has_rounded_is_refused(tmp_path):
    TABLE.with_columns(id=pl.lit(123456789, pl.Float32)).write_parquet(tmp_path / "data.parquet")
    assert "more digits" in refusal(tmp_path, path="data.parquet")


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                for column, cell in enumerate(row, 1):
                    if str(cell).startswith("#"):
                        sheet.write_formula(at, column, "=1/0", None, cell)
                    else:
                        sheet.write(at, column, cell)


def test_a_workbook_with_notes_a_title_and_mixed_cells(tmp_path):
    rows = [
        [],
        ["Title"],
        ["id", "t", "a", "x"],
        ["007", 0, True, 1.23456789e-7],
        [],
        [7, 0, 0, "NA"],
        [8, 0, 0, "#N/A"],
    ]
    workbook(tmp_path / "data.xlsx", notes=[["About id"]], empty=[], data=rows)
    table = read(tmp_path, path="data.xlsx")
    assert cells(table) == [("007", 0, 1.23456789e-7, 1), ("7", 0, None, 0), ("8", 0, None, 0)]
    assert table["<row>"].to_list() == [4, 6, 7]
    workbook(tmp_path / "data.xlsx", first=rows, second=[*rows, [9, 0, 0, "#DIV/0!"]])
    assert "data.sheet" in refusal(tmp_path, path="data.xlsx")
    assert read(tmp_path, path="data.xlsx", data="sheet: first").height == 3
    assert "row 8" in refusal(tmp_path, path="data.xlsx", data="sheet: second")
    assert "`second`" in refusal(tmp_path, path="data.xlsx", data="sheet: secnd")


def test_stored_numbers_are_not_subject_to_the_decimal_mark(tmp_path):
    workbook(tmp_path / "data.xlsx", data=[["id", "t", "a", "x"], [1, 0, 0, 1.234], [2, 0, 0, "2,345"]])
    assert "data.decimal" in refusal(tmp_path, path="data.xlsx")
    assert read(tmp_path, path="data.xlsx", data="decimal: ','")["x"].to_list() == [1.234, 2.345]
    TABLE.with_columns(x=pl.Series([1.234, 9, 2.5])).write_parquet(tmp_path / "data.parquet")
    for data, second in (("decimal: ','", 9), ("decimal: ',', recode: {x: {9: 0.5}}", 0.5)):
        assert read(tmp_path, path="data.parquet", data=data)["x"].to_list() == [1.234, second, 2.5]


def test_another_sheet_of_the_workbook_can_be_joined(tmp_path):
    workbook(tmp_path / "data.xlsx", rows=[["id", "t", "a"], [1, 0, 0]], people=[["id", "x"], [1, 5]])
    assert cells(read(tmp_path, path="data.xlsx", data="sheet: rows, join: data.xlsx")) == [("1", 0, 5, 0)]


@pytest.mark.parametrize("suffix", ["xlsx", "dta", "sav", "xpt"])
def test_stored_dates(tmp_path, suffix):
    days = [date(1955, 3, 4), None, date(2021, 12, 31)]
    table = TABLE.with_columns(x=pl.Series(days))
    if suffix == "dta":
        polars_readstat.write_readstat(table, str(tmp_path / "data.dta"))
    else:
        WRITERS[suffix](table, tmp_path / f"data.{suffix}")
    assert read(tmp_path, path=f"data.{suffix}")["x"].to_list() == days


@pytest.mark.parametrize("suffix", ["dta", "sav"])
@pytest.mark.parametrize(
    ("labels", "keys", "expected"),
    [
        ({1: "north", 2: "south"}, {}, ["north", "south", "north"]),
        ({2: "2 or more"}, {}, [1, 2, 1]),
        ({1: "north", 2: "south"}, {"model": "I(x == 2)"}, [1, 2, 1]),
        ({1: "north", 2: "south"}, {"data": "types: {x: number}"}, [1, 2, 1]),
        ({1: "north", 2: "refused"}, {"data": "missing: {x: 2}"}, ["north", None, "north"]),
    ],
)
def test_value_labels(tmp_path, suffix, labels, keys, expected):
    table = TABLE.with_columns(x=pl.Series([1, 2, 1], dtype=pl.Int32), a=(2 - pl.col("a")).cast(pl.Int32))
    given = {"x": labels, "a": {1: "Yes", 2: "No"}}
    polars_readstat.write_readstat(table, str(tmp_path / f"data.{suffix}"), value_labels=given)
    found = read(tmp_path, path=f"data.{suffix}", **keys)
    assert (found["x"].to_list(), found["a"].to_list()) == (expected, [1, 0, 1])


def test_missing_codes_of_spss_stata_and_sas(tmp_path):
    table = TABLE.with_columns(x=pl.Series([2.5, 99.0, -3.0]))
    polars_readstat.write_readstat(table, str(tmp_path / "data.sav"), missing_ranges={"x": [99, {"lo": -9, "hi": -1}]})
    assert read(tmp_path, path="data.sav")["x"].to_list() == [2.5, None, None]
    polars_readstat.write_readstat(table, str(tmp_path / "data.dta"))
    stata = (tmp_path / "data.dta").read_bytes().replace(struct.pack("<d", 99), struct.pack("<Q", 0x7FE0010000000000))
    assert read(tmp_path, stata, path="data.dta")["x"].to_list() == [2.5, None, -3]
    polars_readstat.write_xpt(table, str(tmp_path / "data.xpt"))
    sas = (tmp_path / "data.xpt").read_bytes().replace(b"\x42\x63" + bytes(6), b"A" + bytes(7))
    assert read(tmp_path, sas, path="data.xpt")["x"].to_list() == [2.5, None, -3]


def test_folders_and_globs(tmp_path):
    folder = tmp_path / "study [1]"
    folder.mkdir()
    TABLE.write_parquet(folder / "rows", partition_by="t")
    for file in (folder / "rows").rglob("*.parquet"):
        pl.read_parquet(file.read_bytes()).drop("t", strict=False).write_parquet(file)
    (folder / "rows" / "_SUCCESS").touch()
    for path in ("rows", "rows/*/*.parquet"):
        assert sorted(cells(read(folder, path=path))) == ROWS
        study = study_of(folder, path)
        assert [file.parent.name for file in input_files(study, resolve(study))] == ["t=0", "t=1"]
    assert "no data file" in refusal(folder, path="rows/*.csv")


def test_several_files_are_one_table(tmp_path):
    (tmp_path / "1.csv").write_text("id,t,x,a\n1,0,2,1\n")
    (tmp_path / "2.csv").write_text("A;X;T;ID\n1;2,5;1;1\n")
    table = read(tmp_path, path="*.csv")
    assert (table["x"].to_list(), table["<row>"].to_list()) == ([2, 2.5], [2, 4])
    (tmp_path / "3.csv").write_text("id,t,x,a\n2,0,high,1\n")
    assert f"row 2 of {tmp_path / '3.csv'}" in refusal(tmp_path, path="*.csv")


JOINED = {"also": "z", "model": "x + z"}


@pytest.mark.parametrize(
    ("ids", "says"),
    [(("1.0", "2.0"), "write `id` differently"), (("01", "02"), "differently"), (("1", "3"), "give every subject")],
)
def test_a_join_says_why_a_subject_has_no_row(tmp_path, ids, says):
    (tmp_path / "base.csv").write_text("id,z\n{},5\n{},6\n".format(*ids))
    assert says in refusal(tmp_path, PLAIN, data="join: [base.csv]", **JOINED)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Decimal(10, 2), pl.Decimal(10, 0)])
def test_ids_that_are_stored_as_numbers_join_with_text(tmp_path, dtype):
    pl.DataFrame({"id": pl.Series([2, 1]).cast(dtype), "z": [6, 5]}).write_parquet(tmp_path / "base.parquet")
    assert read(tmp_path, PLAIN, data="join: [base.parquet]", **JOINED)["z"].to_list() == [5, 5, 6]


def test_files_with_different_separators_do_not_share_a_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text(PLAIN)
    (tmp_path / "b.csv").write_text("id;t;x;a\n3;0;2,500;1\n")
    assert "`2,500`, which is ambiguous" in refusal(tmp_path, path="*.csv")


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("id,t,x,x ,a\n4711,0,1,2,1\n", "2 columns"),
        ("4711,0,2.7,1\n4711,1,3,0\n", "put a header"),
        ('"Extract\nid,t,x,a\n4711,0,2.7,1\n', "close any quote"),
        ("id t x a\n4711 0 2.7 1\n", "commas, semicolons or tabs"),
        ('"id"\t"t"\t"x"\t"a"\n"1"\t4711\t0\t2.7\t1\n', "row.names = FALSE"),
    ],
)
def test_a_header_that_cannot_be_used_is_explained_without_showing_a_row(tmp_path, content, says):
    said = refusal(tmp_path, content).replace(str(tmp_path), "")
    assert says in said and "4711" not in said


def test_single_precision_compares_as_it_was_written(tmp_path):
    pl.DataFrame({"id": [1], "t": [0], "x": pl.Series([2.7], dtype=pl.Float32), "a": [1]}).write_parquet(
        tmp_path / "x.parquet"
    )
    assert parts_of(tmp_path, path="x.parquet", model="I(x <= 2.7)")[0]["x"][0] == 2.7


def test_the_far_dates_of_a_warehouse(tmp_path):
    table = TABLE.head(2).with_columns(x=pl.Series([datetime(9999, 12, 31), datetime(1600, 1, 1)])).to_arrow()
    parquet.write_table(table, tmp_path / "data.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path, path="data.parquet")["x"].to_list() == [date(9999, 12, 31), date(1600, 1, 1)]


def test_a_parquet_file_without_rows(tmp_path):
    TABLE.clear().write_parquet(tmp_path / "data.parquet")
    assert "no rows" in refusal(tmp_path, path="data.parquet")


@pytest.mark.parametrize(
    ("path", "write"), [("data.parquet", parquet.write_table), ("data.arrow", feather.write_feather)]
)
def test_decimals_of_many_digits(tmp_path, path, write):
    x = pa.array([Decimal("2.7"), None, Decimal(-3)], pa.decimal256(76, 38))
    write(TABLE.drop("x").to_arrow().append_column("x", x), tmp_path / path)
    assert cells(read(tmp_path, path=path)) == ROWS


def test_sas7bdat_whole_and_cut_off(tmp_path):
    """No library of ours writes this format. ReadStat wrote the file, from TABLE and a column of text."""
    content = (Path(__file__).parent / "files" / "invented.sas7bdat").read_bytes()
    table = read(tmp_path, content, path="data.sas7bdat", also="site", model="x + site")
    assert (cells(table), table["site"].to_list()) == (ROWS, ["north", None, "south"])
    assert "data.sas7bdat" in refusal(tmp_path, content[:-3000], path="data.sas7bdat")
