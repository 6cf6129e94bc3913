"""What the cells of a column are taken to be."""

from datetime import date, datetime
from math import inf

import pytest

from reading_support import read, refusal, with_x

MARCH_4, MARCH_25 = date(2021, 3, 4), date(2021, 3, 25)


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["1", "NA", ".", "NULL", "", "n/a", ".a", "NaN", " 2 "], {}, [1, *[None] * 7, 2]),
        (["1.0", "2.00", "+3", "\u22124", "1e3", "Inf"], {}, [1, 2, 3, -4, 1000, inf]),
        (["2,7", "1.234,5", "1.234", "1 234,5"], {}, [2.7, 1234.5, 1234, 1234.5]),
        (["2.7", "1,234.5", "1,234", "1'234"], {}, [2.7, 1234.5, 1234, 1234]),
        (["1,234", "5"], {}, [1.234, 5]),
        (["1.234", "5"], {"data": "decimal: '.'"}, [1.234, 5]),
        (["1.234", "5"], {"data": "decimal: ','"}, [1234, 5]),
        (["3", "<0.5"], {"data": "recode: {x: {'<0.5': 0.25}}"}, [3, 0.25]),
        (["2,5", "<0,5"], {"data": "recode: {x: {'<0,5': 1.125}}"}, [2.5, 1.125]),
        (["3", "-99", "-99.0", "unknown", "NA"], {"data": "missing: [-99, unknown]"}, [3, None, None, None, None]),
        (["3", "9"], {"data": "missing: {x: 9}"}, [3, None]),
        (["TRUE", "false", ""], {}, [True, False, None]),
        (["Yes", "No", "NA"], {}, ["Yes", "No", None]),
        (["Yes", "yes", "NO"], {}, ["yes", "yes", "no"]),
        (["1", "0", "yes"], {}, [1, 0, 1]),
        ([" M", " F", "NA", "None"], {}, ["M", "F", None, "None"]),
        (["EU", "NA"], {"model": "I(x == 'NA')"}, ["EU", "NA"]),
        (["EU", "NA"], {"data": "missing: [NA]"}, ["EU", None]),
        (["EU", "NA"], {"data": "recode: {x: {NA: America}}"}, ["EU", "America"]),
        (["\u00e9", "e\u0301"], {}, ["\u00e9", "\u00e9"]),
        (["AA", "Aa"], {"data": "types: {x: text}"}, ["AA", "Aa"]),
        (["M", "m", "M "], {"data": "recode: {x: {m: M}}"}, ["M", "M", "M"]),
        (["01", "1"], {"data": "types: {x: text}"}, ["01", "1"]),
        (["0250", "401"], {"model": "I(x == '0250')"}, ["0250", "401"]),
        (["1", "2", "3a"], {"model": "factor(x)"}, ["1", "2", "3a"]),
        (["<50", "50-64", "65+"], {}, ["<50", "50-64", "65+"]),
        (["1", "2", "<3"], {"model": "1"}, ["1", "2", "<3"]),
        (["04/03/2021"], {"model": "1"}, ["04/03/2021"]),
        (["2021-03-04", "2021/3/4", "04MAR2021", "4-Mar-2021", "March 4, 2021", "4 March 2021"], {}, [MARCH_4] * 6),
        (["04/03/2021", "25/03/2021", "NA"], {}, [MARCH_4, MARCH_25, None]),
        (["3/4/2021 0:00", "3/25/2021 0:00"], {}, [MARCH_4, MARCH_25]),
        (["04.03.2021", "2021-03-25"], {"data": "date_format: '%d.%m.%Y'"}, [MARCH_4, MARCH_25]),
        (["03/04/21"], {"data": "date_format: {x: '%m/%d/%y'}"}, [MARCH_4]),
        (["20210304", "20210325"], {"data": "date_format: '%Y%m%d'"}, [MARCH_4, MARCH_25]),
        (["20210304"], {"data": "types: {x: number}"}, [20210304]),
        (["2021-03-04", "1900-01-01"], {"data": "missing: ['1900-01-01']"}, [MARCH_4, None]),
        (
            ["2021-03-04T13:30:00Z", "04MAR2021:13:30:00", "4 Mar 2021 1:30 PM", "2021-03-04 15:30+02:00"],
            {},
            [datetime(2021, 3, 4, 13, 30)] * 4,
        ),
    ],
)
def test_cells_are_read(tmp_path, cells, keys, expected):
    assert read(tmp_path, with_x(cells), **keys)["x"].to_list() == expected


@pytest.mark.parametrize(
    ("cells", "keys", "row", "says"),
    [
        (["3", "4", "<0.5"], {}, 4, "data.recode"),
        (["<50", "<50", "<50", "70", "80"], {}, 2, "not a number"),
        ([f"{at}%" for at in range(20)], {}, 2, "not a number"),
        (["3", "40", "no"], {}, 4, "not a number"),
        (["3", "x", "4"], {}, 3, "repeated header"),
        (["2,5", "2,6", "2.5"], {}, 4, "decimal mark"),
        (["2.5"], {"data": "decimal: ','"}, 2, "decimal mark"),
        (["5", "1.234"], {}, 3, "data.decimal"),
        (["2,5", "1.234"], {}, 3, "data.decimal"),
        (["2.5", "1,234"], {}, 3, "data.decimal"),
        (["M", "F", "m"], {}, 4, "only by case"),
        (["M", "M "], {}, 3, "only by case"),
        (["low", "high", "low."], {}, 4, "only by case"),
        (["EU", "NA"], {}, 3, "data.missing"),
        (["03/03/2021", "04/03/2021"], {}, 3, "data.date_format"),
        (["25/03/2021", "03/25/2021"], {}, 3, "month first"),
        (["2021-03-04", "2021-02-30"], {}, 3, "not a full date"),
        (["25/03/21"], {}, 2, "data.date_format"),
        (["25/03/21"], {"data": "date_format: '%d/%m/%Y'"}, 2, "does not fit"),
        (["03/25/2021"], {"data": "date_format: '%d/%m/%Y'"}, 2, "does not fit"),
        (["2021-03-04", "2021-03-05", "44259"], {}, 4, "not a date"),
        (["20210304", "20210305"], {}, 2, "%Y%m%d"),
    ],
)
def test_doubt_is_refused_with_file_row_and_column(tmp_path, cells, keys, row, says):
    message = refusal(tmp_path, with_x(cells), **keys)
    assert f"in row {row} of {tmp_path / 'data.csv'}, `x`" in message
    assert says in message


def test_thousands_in_a_comma_separated_file_need_a_witness(tmp_path):
    assert "data.decimal" in refusal(tmp_path, with_x(['"1,234"', "5"], ","))
    assert read(tmp_path, 'id,t,a,x,z\n1,0,1,"1,234",0.5\n', also="z")["x"].to_list() == [1234]


def test_indicators_keep_what_is_neither_number_nor_word_for_the_audit(tmp_path):
    cells = ["1.0", "No", "TRUE", "y", "2", "maybe", "NA", "2020-01-01"]
    content = "id,t,x,a\n" + "".join(f"{at},0,1,{cell}\n" for at, cell in enumerate(cells))
    assert read(tmp_path, content)["a"].to_list() == [1, 0, 1, 1, 2, inf, None, inf]


def test_listed_levels_are_not_missing_markers(tmp_path):
    table = read(tmp_path, "id,t,x,a\n1,0,1,NA\n2,0,1,low\n3,0,1,.\n", treatment="levels: [NA, low]")
    assert table["a"].to_list() == ["NA", "low", None]


def test_ids_are_compared_as_written(tmp_path):
    table = read(tmp_path, "id,t,x,a\n007,0,1,1\n7,0,1,1\n 7 ,1,1,1\nNA,0,1,1\n,0,1,1\n12345678901234567891,0,1,1\n")
    assert table["id"].to_list() == ["007", "7", "7", None, None, "12345678901234567891"]


@pytest.mark.parametrize(("cell", "says"), [("1.23457E+11", "shortened"), ("Total", "summary")])
def test_damaged_ids_are_refused_without_being_shown(tmp_path, cell, says):
    message = refusal(tmp_path, f"id,t,x,a\n1,0,1,1\n{cell},0,1,1\n")
    assert "row 3" in message and says in message and cell not in message


@pytest.mark.parametrize("data", ["types: {z: text}", "recode: {z: {a: b}}", "types: {t: text}", "encoding: hex"])
def test_a_setting_that_could_change_nothing_is_refused(tmp_path, data):
    assert "study.yaml:3" in refusal(tmp_path, with_x(["1"]), data=data)


@pytest.mark.parametrize("cells", [["<0.5", "<0.5", ">9", "2"], ["<0.5", "<0.2", "ND", "clotted", "1.2"]])
def test_numbers_that_are_mostly_beyond_a_limit_are_no_factor(tmp_path, cells):
    assert "`<0.5`, which is not a number" in refusal(tmp_path, with_x(cells))


@pytest.mark.parametrize("cells", [["Yes", "No", "Yes"], ["YES", "no", "Yes"], ["TRUE", "FALSE", "TRUE"]])
@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("No", "Yes"), ("FALSE", "TRUE")])
def test_yes_and_no_are_read_in_the_words_of_the_study(tmp_path, cells, no, yes):
    assert read(tmp_path, with_x(cells), model=f"I(x == '{yes}')")["x"].to_list() == [yes, no, yes]


def test_levels_of_yes_and_no_match_in_any_case(tmp_path):
    found = read(tmp_path, "id,t,x,a\n1,0,1,yes\n1,1,1,NO\n1,2,1,no\n", treatment="levels: [No, Yes]")
    assert found["a"].to_list() == ["Yes", "No", "No"]


def test_a_comparison_that_misses_a_level_by_its_case_is_refused(tmp_path):
    content = with_x(["North", "South"])
    assert "`North`, but the study writes `north`" in refusal(tmp_path, content, model="I(x == 'north')")
    for keys in ({"model": "I(x in ['north', 'North'])"}, {"model": "I(x == 'north')", "data": "types: {x: text}"}):
        assert read(tmp_path, content, **keys)["x"].to_list() == ["North", "South"]


@pytest.mark.parametrize(
    ("cells", "data", "expected"),
    [
        (["2", "9.0", "9", "90"], "recode: {x: {9: 1}}", [2, 1, 1, 90]),
        (["2,5", "9,50", "9,05"], "recode: {x: {9.5: 1}}", [2.5, 1, 9.05]),
        (["2.5", "1,234.5", "9,000"], "recode: {x: {9: 1}}", [2.5, 1234.5, 9000]),
        (["2,5", "9.000", "9,000"], "recode: {x: {9: 1}}, decimal: ','", [2.5, 9000, 1]),
        (["2,5", "-9,9"], "missing: ['-9,9']", [2.5, None]),
        (["a", "b", "-99.0"], "missing: [-99]", ["a", "b", None]),
        (["250", "250.0"], "recode: {x: {250: a}}, types: {x: text}", ["a", "250.0"]),
    ],
)
def test_a_code_matches_however_its_number_is_written(tmp_path, cells, data, expected):
    assert read(tmp_path, with_x(cells), data=data)["x"].to_list() == expected


def test_cells_are_recoded_to_truth_values_but_not_to_nothing(tmp_path):
    content = "id,t,x,a\n1,0,1,Drug\n2,0,1,Control\n"
    assert read(tmp_path, content, data="recode: {a: {Drug: true, Control: false}}")["a"].to_list() == [1, 0]
    assert "`data.missing`" in refusal(tmp_path, content, data="recode: {a: {Drug: null}}")


@pytest.mark.parametrize("cells", [[" north ", "north", "south"], ["north", " north ", "south"]])
def test_the_remedy_for_a_padded_level_names_it(tmp_path, cells):
    assert "{' north ': 'north'}" in refusal(tmp_path, with_x(cells, ","))
    assert read(tmp_path, with_x(cells, ","), data="recode: {x: {' north ': north}}")["x"].n_unique() == 2
