"""Mistakes in a study file: each gets a message, a remedy and a place, and none a traceback."""

import pytest

import riskset
from riskset.report.rulebook import EXAMPLE_STUDY
from support import run, write_study


def problems(folder, text):
    with pytest.raises(riskset.InputError) as raised:
        riskset.load(write_study(folder, text))
    return raised.value.problems


def marked(problem):
    place = problem.location
    return place.source[place.column - 1 :][: place.length]


@pytest.mark.parametrize(
    ("old", "new", "said", "mark"),
    [
        ("column:", "colum:", "did you mean `column`", "colum"),
        ("person_periods", "person_period", "did you mean `person_periods`", "design"),
        ("index: month, ", "", "`timing.index` is missing", "timing"),
        ("index: month", "index: ", "`timing.index` is not filled in", "index"),
        ("index: month", "index: month, index: week", "given twice", "index"),
        ("index: month", "index: month, step: 0", "`timing.step` cannot be `0`", "step"),
        ("index: month", "index: month, start: 3, end: 1", "not a period", "end"),
        ("[age]", "[age, cd4]", "placed twice", "cd4"),
        ("dropout, died]", "dropout]", "not in `timing.order`", "died"),
        ("model: cd4", "model: cd4 + lgo(cd4)", "did you mean `log`", "lgo"),
        ("model: cd4", "model: cd4, link: log", "'logit'", "link"),
        ("model: cd4", "model: [cd4, age]", "must be an expression", "model"),
        ("model: cd4", "numerator: cd4", "no effect without `model`", "numerator"),
        ("model: cd4", "model: !is_missing(cd4) ", "in quotes", None),
        ("model: cd4", "model: !!python/name:os.getcwd x", "is not allowed", None),
        ("{event: died}", "died", "a mapping", "outcome"),
        ("{event: died}", "{event: died", "not valid YAML", None),
        ("outcome:", "\toutcome:", "not valid YAML", None),
        ("outcome:", "variables: {a: b, b: a}\noutcome:", "in a circle", "b"),
        ("outcome:", "regimes: {high: 2}\noutcome:", "not a treatment level", "regimes"),
        ("outcome:", "analyses: {a: {method: tlme}}\noutcome:", "did you mean `tmle`", "method"),
        ("outcome:", "analyses: {a: {method: cox, hazzard: haart}}\noutcome:", "did you mean `hazard`", "hazzard"),
        ("outcome:", "audit: {severity: {lookahead: note}}\noutcome:", "did you mean `look-ahead`", "lookahead"),
    ],
)
def test_one_mistake_gives_one_problem(old, new, said, mark, tmp_path):
    (problem,) = problems(tmp_path, EXAMPLE_STUDY.replace(old, new))
    assert said in str(problem)
    assert problem.remedy
    assert marked(problem) == mark if mark else problem.location.line


def test_a_comma_inside_braces_is_explained(tmp_path):
    found = problems(tmp_path, EXAMPLE_STUDY.replace("model: cd4", "model: lag(cd4, fill=0)"))
    assert any("put an expression that has commas in quotes" in each.remedy for each in found)


def test_all_problems_come_at_once_in_the_order_of_the_file(tmp_path):
    text = EXAMPLE_STUDY.replace("event:", "evnt:").replace("subject", "subjet").replace("l: cd4", "l: cd4 +")
    assert [each.location.line for each in problems(tmp_path, text)] == [2, 4, 6]


@pytest.mark.parametrize("style", [">\n    cd4 + age\n    + cd4:died", '"cd4 + age\n\n    + cd4:died"'])
def test_a_place_is_found_in_a_formula_of_several_lines(style, tmp_path):
    text = EXAMPLE_STUDY.replace("{column: haart, model: cd4}", f"\n  column: haart\n  model: {style}")
    (finding,) = riskset.audit(write_study(tmp_path, text), spec_only=True).findings
    assert (finding.location.line, finding.location.column, marked(finding)) == (8, 11, "died")


def test_yaml_as_people_save_it(tmp_path):
    text = "---\n# é\n" + EXAMPLE_STUDY.replace("model: cd4", "levels: [no, on, off]") + "title: 2020-01-01\nregimes:\n"
    (tmp_path / "study.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    study = riskset.load(tmp_path / "study.yaml")
    assert (study.treatment.levels, study.title, study.regimes) == (["no", "on", "off"], "2020-01-01", {})


def test_anchors_and_merges(tmp_path):
    text = EXAMPLE_STUDY + "regimes: {never: 0}\nanalyses:\n  a: &a {method: ipw, times: 1}\n  b: {<<: *a, times: 2}"
    assert [each.times for each in riskset.load(write_study(tmp_path, text)).analyses.values()] == [[1], [2]]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
UNUSABLE = {
    "over 1 MB": b"#" * 1_000_001,
    "expands to more than": ALIASES.encode(),
    "30 levels": b"a: &a [*a]",
    "nested too deeply": b"a: " + b"[" * 5000,
    "not UTF-8": "title: größe".encode("latin-1"),
    "not a study file": b"PAR1\x00\x01",
    "not a mapping": b"id,month\n1,0\n",
    "`design` is missing": b"title: x",
}


@pytest.mark.parametrize("said", UNUSABLE)
def test_what_is_no_study_is_refused(said, tmp_path):
    (tmp_path / "study.yaml").write_bytes(UNUSABLE[said])
    ran = run("audit", tmp_path / "study.yaml")
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert said in ran.stderr


def test_a_path_that_is_no_file(tmp_path):
    assert [run("audit", path).exit_code for path in (tmp_path, tmp_path / "absent.yaml")] == [2, 2]


def test_data_given_as_a_study_are_not_quoted(tmp_path):
    result = run("audit", write_study(tmp_path, 'id,note\n"P4711",a: b: c\n', "cohort.csv"))
    assert result.exit_code == 2 and "riskset init" in result.output and "P4711" not in result.output


def test_data_on_the_command_line_are_not_blamed_on_the_study(tmp_path):
    result = run("audit", write_study(tmp_path, EXAMPLE_STUDY), "--data", "absent.csv")
    assert result.exit_code == 2 and "absent.csv" in result.output and "study.yaml" not in result.output


def test_a_column_in_another_case_is_pointed_out(tmp_path):
    result = run("audit", write_study(tmp_path, EXAMPLE_STUDY.replace("model: cd4", "model: CD4")), "--spec-only")
    assert result.exit_code == 1 and "write `cd4`, as `timing` does" in result.output
