"""The expression language: parsing, values worked out by hand, and the timing of what an expression reads."""

import random
from datetime import date
from math import e, inf

import polars as pl
import pytest

from riskset import InputError
from riskset.language.evaluate import Evaluator
from riskset.language.formula import parse_formula
from riskset.language.layout import CLUSTER, DECIDES, FOLLOWED, POSITION, SUBJECT, TURN
from riskset.language.parser import parse_expression as parse
from riskset.language.timing import Scope

_ = None


def evaluate(text, subjects=None, variables=None, **columns):
    frame = pl.DataFrame(columns or {"unused": [0]}, strict=False)
    frame = frame.with_columns(pl.Series(SUBJECT, subjects or [0] * frame.height))
    position = pl.int_range(pl.len()).over(SUBJECT).cast(pl.Int8)
    frame = frame.with_columns(**{name: position for name in (POSITION, FOLLOWED) if name not in frame})
    scope = Scope({name: parse(each) for name, each in (variables or {}).items()})
    return Evaluator(frame, scope)(parse(text)).to_list()


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "1 + 2 * 3 - 4 / 8": 6.5,
        "10 - 3 - 2": 5,
        "8 / 4 / 2": 1,
        "2 ^ 3 ** 2": 512,
        "-2^2": -4,
        "2^-1": 0.5,
        "1 - -(2 - 5)": -2,
        "100 * 100 + 127": 10127,
        "1e2 + .5 + 2.": 102.5,
        "true + TRUE + false": 2,
        "1 < 2 & 3 > 4 | 1 != 2": True,
        "!1 == 2": True,
        "not true and false": False,
        "1 if false else 2 if true else 3": 2,
        "1 if false else 1000": 1000,
        "'a' < \"b\"": True,
        "-2 in [1, -2.0]": True,
        "'a' not in ['a', 'b']": False,
        "1 in []": False,
        "true in [1]": True,
        "log(exp(2)) + sqrt(9) + abs(-1) + floor(-0.5)": 5,
        "exp(1)": e,
        "min(3, 1, 2) + max(3, 1, 2)": 4,
        "coalesce(null, null, 4)": 4,
        "is_missing(null) + is_missing(0)": 1,
        "1 / 0": inf,
        "null and false": False,
        "null or true": True,
    }.items(),
)
def test_values(text, value):
    assert evaluate(text) == [pytest.approx(value)]


@pytest.mark.parametrize(
    "text",
    [
        *("x + 1", "x == x", "x and true", "x or false", "not x", "1 if x else 1", "min(x, 1)", "max(1, x)"),
        *("x in [1]", "x not in [1]", "2 in [1, null]", "log(-1) > 0", "0 / 0 < 1", "sqrt(-1)", "null"),
    ],
)
def test_unknown_stays_unknown(text):
    assert evaluate(text, x=pl.Series([_], dtype=pl.Int8)) == [_]


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("lag(x)", [_, 2, 0, _, 1], [_, 0, 3]),
        ("lag(x, fill=9)", [9, 2, 0, _, 1], [9, 0, 3]),
        ("lag(x, 2, 0.5)", [0.5, 0.5, 2, 0, _], [0.5, 0.5, 0]),
        ("lag(x, n=200, fill=x)", [2, 0, _, 1, 0], [0, 3, 0]),
        ("first(x)", [2] * 5, [0] * 3),
        ("cumsum(x)", [2, 2, _, _, _], [0, 3, 3]),
        ("cumsum(1)", [1, 2, 3, 4, 5], [1, 2, 3]),
        ("ever(x == 1)", [0, 0, _, 1, 1], [0, 0, 0]),
        ("ever(x)", [1] * 5, [0, 1, 1]),
        ("locf(x)", [2, 0, 0, 1, 0], [0, 3, 0]),
        ("locf(x if x > 1 else null, max_age=2)", [2, 2, 2, _, _], [_, 3, 3]),
        ("locf(x, max_age=0)", [2, 0, _, 1, 0], [0, 3, 0]),
        ("rolling_sum(x, 2)", [2, 2, _, _, 1], [0, 3, 3]),
        ("rolling_sum(x, 365)", [2, 2, _, _, _], [0, 3, 3]),
        ("periods_since(x)", [0, 1, _, 0, 1], [_, 0, 1]),
    ],
)
@pytest.mark.parametrize("kind", [pl.Int8, pl.Float64])
def test_history_stays_within_a_subject(text, first, second, kind):
    x = pl.Series([2, 0, _, 1, 0, 0, 3, 0], dtype=kind)
    assert evaluate(text, [0] * 5 + [1] * 3, x=x) == first + second
    assert evaluate(text, x=x[:0]) == []


def test_history_agrees_with_plain_loops():
    rng = random.Random(1)
    people = [[rng.choice([0, 0, 1, 100, 100, _]) for _n in range(rng.randint(1, 9))] for _n in range(60)]
    plain = {
        "cumsum(x)": lambda past: _ if _ in past else sum(past),
        "rolling_sum(x, 3)": lambda past: _ if _ in past[-3:] else sum(past[-3:]),
        "ever(x)": lambda past: True if any(past) else _ if _ in past else False,
        "locf(x, max_age=1)": lambda past: next((x for x in past[:-3:-1] if x is not _), _),
        "periods_since(x)": lambda past: next((n if x else _ for n, x in enumerate(past[::-1]) if x != 0), _),
    }
    subjects = [number for number, each in enumerate(people) for _x in each]
    x = pl.Series([value for each in people for value in each], dtype=pl.Int8)
    for text, function in plain.items():
        assert evaluate(text, subjects, x=x) == [function(each[: n + 1]) for each in people for n in range(len(each))]


def test_a_window_forgets_what_has_left_it():
    assert evaluate("rolling_sum(x, 2)", x=[inf, 1e17, 0.25, 0.5, 0.25])[3:] == [0.75, 0.75]


def test_first_reads_the_start_and_not_the_history_rows():
    assert evaluate("first(x)", x=[5, 6, 7], **{FOLLOWED: [-1, 0, 1]}) == [6, 6, 6]


def test_cluster_history_reads_earlier_eligible_decisions():
    layout = {CLUSTER: [0, 0, 0, 0, 1], TURN: [0, 2, 1, 3, 4], DECIDES: [True, False, True, True, True]}
    columns = {"subjects": [0, 0, 1, 1, 2], "a": [1, 1, 0, 1, 1], **layout}
    assert evaluate("cluster_previous(a, fill=9)", **columns) == [9, 0, 1, 0, 9]
    assert evaluate("cluster_mean(a)", **columns) == [_, 0.5, 1, 0.5, _]


def test_text_dates_and_odd_names():
    site = pl.Series(["a", "b", _], dtype=pl.Categorical)
    assert evaluate("lag(site, fill='z') in ['a', 'z']", site=site) == [True, True, False]
    assert evaluate("site in ['a']", site=site) == [True, False, _]
    assert evaluate("smokes + 1", smokes=["Yes", "no"]) == [2, 1]
    days = {"a": [date(2020, 3, 1)], "b": [date(2020, 2, 1)]}
    assert evaluate("a - b", **days) + evaluate("b + 29 == a and a > '2020-02-29'", **days) == [29, True]
    names = {"in.care": [1], "order": [2], "notes": [3], "blood pressure": [4], "true": [5], "größe": [6]}
    assert evaluate("in.care + order + notes + `blood pressure` + `true` + größe", **names) == [21]
    assert evaluate("b", variables={"b": "a * a", "a": "x + 1"}, x=[2]) == [9]


def test_equal_nodes_share_a_column():
    assert len({parse(f"lag(a, fill={zero})").key for zero in ("0", "0.0", "false")} | {parse("lag(a,1,0)").key}) == 1
    assert parse("x == '1'").key != parse("x == 1").key


@pytest.mark.parametrize(
    ("text", "said"),
    {
        "x = 1": "compare with `==`",
        "1 < x < 3": "join comparisons",
        "(x + 1": "ends too early",
        "x %in% c(1)": "membership",
        "lgo(x)": "did you mean `log`",
        "__import__('os')": "no function",
        "lag(x, -1)": "whole number",
        "lag(x, n=k)": "whole number",
        "lag(x, fil=0)": "no argument `fil`",
        "lag(x, 1, n=2)": "given twice",
        "log(x, 2)": "too many arguments",
        "rolling_sum(x)": "needs `n`",
        "x in [a]": "text in quotes",
        "ns(x, df=3)": "only be a term",
        "site + 1": "is text",
        "site in [1]": "is text",
        "(" * 101 + "x" + ")" * 101: "nested more than 100",
        "-" * 5000 + "x": "nested more than 100",
    }.items(),
    ids=lambda text: text[:20],
)
def test_refusals(text, said):
    with pytest.raises(InputError, match=said):
        evaluate(text, x=[1], site=["a"])


@pytest.mark.parametrize(
    ("text", "terms"),
    {
        "1": "1",
        "0 + a": "a",
        "a - 1": "a",
        "a:b + c + a + a": "1 c a a:b",
        "a * b * c - a:b:c": "1 a b c a:b a:c b:c",
        "(a + b):c": "1 a:c b:c",
        "(a + b + c)^2": "1 a b c a:b a:c b:c",
        "b:a + a:b": "1 b:a",
        "I(a*b) + ns(t,df=3):a": "1 I(a*b) ns(t,df=3):a",
    }.items(),
)
def test_formulas_expand_as_in_r(text, terms):
    formula = parse_formula(text)
    assert ["1"] * formula.intercept + [":".join(atom.text for atom in term) for term in formula.terms] == terms.split()


@pytest.mark.parametrize(
    ("text", "said"),
    [("x^2", r"write I\(x\^2\)"), ("2 * x", "not a term"), ("*".join("abcdefghijklmnopqrstuvwxyz"), "2,000 columns")],
)
def test_formula_refusals(text, said):
    with pytest.raises(InputError, match=said):
        parse_formula(text)


def test_an_expression_knows_what_it_reads_and_when():
    scope = Scope({"change": parse("x - before"), "before": parse("lag(x, fill=z)")})

    def reads(text):
        return [(use.column, use.lag, use.current) for use in scope.uses(parse(text))]

    assert reads("change") == [("x", 0, True), ("x", 1, False), ("z", 0, True)]
    assert reads("lag(change, 2)") == [("x", 2, False), ("x", 3, False), ("z", 2, False)]
    assert reads("ever(x) + cumsum(lag(y))") == [("x", 0, True), ("y", 1, False)]
    assert [name.name for name in scope.uses(parse("change"))[1].chain] == ["change", "before", "x"]


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"a": "b", "b": "lag(a)"}, "in a circle"),
        ({f"v{n + 1}": f"v{n}" for n in range(120)}, "nested more than 100"),
        ({f"v{n + 1}": f"v{n} + lag(v{n}, {2**n})" for n in range(16)}, "columns and lags"),
    ],
)
def test_runaway_variables_are_refused(variables, said):
    with pytest.raises(InputError, match=said):
        Scope({name: parse(text) for name, text in variables.items()})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("ifelse(x, 1, 0)", "a if test else b"),
        ("is.na(x)", r"is_missing\(x\)"),
        ("x == 'high'", "`'high'` is text, but `x` beside it is not"),
    ],
)
def test_a_refusal_says_what_to_write(text, said):
    with pytest.raises(InputError, match=said):
        evaluate(text, x=[1])
