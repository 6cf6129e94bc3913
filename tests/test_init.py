"""`riskset init`."""

import re

import pytest

import riskset
from support import ROOT, run

LONG = "note,Patient ID,month,age,cd4,treated,dropout,died\n" + "".join(
    f"a,P{subject},{3 * month},{40 + subject},{subject * month}.5,{int(month > subject)},"
    f"{int((subject, month) == (0, 2))},{'' if (subject, month) == (0, 2) else int(month == 2)}\n"
    for subject in range(3)
    for month in range(3)
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drafted(folder, content, *options):
    (folder / "data.csv").write_text(content)
    assert run("init", "data.csv", *options).exit_code == 0
    return (folder / "study.yaml").read_text()


def completed(folder, draft, **values):
    """The study with its blanks filled in. Until then the audit must name each of them."""
    refused = run("audit", "study.yaml")
    assert refused.exit_code == 2
    for key, value in values.items():
        assert f"{key}:  # FILL IN" in refused.output
        draft = re.sub(rf"{key}:  # FILL IN.*", f"{key}: {value}", draft)
    (folder / "study.yaml").write_text(draft)
    assert not riskset.audit(folder / "study.yaml").errors
    return riskset.load(folder / "study.yaml")


def test_person_periods_leave_the_order_to_the_user(tmp_path):
    draft = drafted(tmp_path, "Extract\n\n" + LONG)
    assert "P1" not in draft
    study = completed(tmp_path, draft, order="[cd4, treated, dropout, died]")
    assert (study.data.subject, study.timing.index, study.timing.step) == ("Patient ID", "month", 3)
    assert study.timing.baseline == ["note", "age"]
    assert (study.treatment.column, study.outcome.event, list(study.censoring)) == ("treated", "died", ["dropout"])


def test_wide_families_leave_the_periods_to_the_user(tmp_path):
    draft = drafted(tmp_path, "id,age,treatment_10,treatment_2,L0,L1\n1,50,0,1,2,3\n2,60,1,0,4,5\n")
    assert "from [treatment_2, treatment_10]" in draft
    blanks = {"L": "[L0, L1]", "treatment": "[treatment_2, treatment_10]", "order": "[L, treatment]"}
    assert completed(tmp_path, draft, **blanks).timing.baseline == ["age"]


def test_event_histories_leave_the_transitions_to_the_user(tmp_path):
    content = "id,sex,age from,age to,state,next_state\n1,F,50,55,well,ill\n1,F,55,58,ill,dead\n2,M,40,45,well,\n"
    study = completed(tmp_path, drafted(tmp_path, content), transitions="{well: [ill], ill: [dead]}")
    assert (study.design, study.timing.stop.name, study.timing.baseline) == ("event_history", "age to", ["sex"])


def test_visits(tmp_path):
    drafted(tmp_path, "id,arm,week,score\n1,a,0,3\n1,a,1,4\n1,a,6,2\n2,b,0,5\n2,b,1,7\n")
    study = riskset.load("study.yaml")
    assert (study.timing.visits, study.treatment.column, study.outcome.value) == ([0, 1, 6], "arm", "score")


def test_options_take_the_place_of_guesses(tmp_path):
    draft = drafted(tmp_path, LONG, "--design", "event_history", "--subject", "AGE")
    assert "design: event_history\n" in draft and "subject: age\n" in draft


def test_a_column_name_stays_text(tmp_path):
    draft = drafted(tmp_path, LONG.replace("cd4", '"x\ntitle: [a"').replace("age", "null"))
    assert "null" in completed(tmp_path, draft, order="[treated, dropout, died]").timing.baseline


def test_the_path_is_relative_to_the_draft(tmp_path):
    (tmp_path / "data.csv").write_text(LONG)
    run("init", "data.csv", "--out", "studies/first.yaml")
    assert "path: ../data.csv\n" in (tmp_path / "studies/first.yaml").read_text()


@pytest.mark.parametrize("name", [path.stem for path in sorted(ROOT.glob("configs/*.yaml"))])
def test_an_example_comes_with_its_data(tmp_path, name):
    assert run("init", "--example", name, "--out", "here").exit_code == 0
    assert all(path.is_file() and path.parent.name == "here" for path in riskset.inputs(f"here/{name}.yaml"))


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "data.csv").write_text(LONG)
    for name in ("study.yaml", "cohort.csv"):
        (tmp_path / name).write_text("mine")
    assert run("init", "data.csv").exit_code == run("init", "--example", "cohort").exit_code == 2
    assert (tmp_path / "study.yaml").read_text() == (tmp_path / "cohort.csv").read_text() == "mine"
    assert not (tmp_path / "cohort.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "--example"),
        (["absent.csv"], "no data file"),
        (["--example", "../x"], "`cohort`"),
        (["data.csv", "--design", "visit"], "`visits`"),
        (["data.csv", "--subject", "patientid"], "`Patient ID`"),
        (["data.csv", "--encoding", "none"], "not an encoding"),
    ],
)
def test_bad_arguments(tmp_path, arguments, says):
    (tmp_path / "data.csv").write_text(LONG)
    result = run("init", *arguments)
    assert (result.exit_code, says in result.output) == (2, True)


def uncommented(draft):
    """With the analyses, and what they need, switched on."""
    draft = re.sub(r"(?m)^# (?=regimes:|analyses:|eligibility:|  )", "", draft)
    return re.sub(r"(?m)^  # (?=censored: \[|labels: \{)", "  ", draft)


@pytest.mark.parametrize("row_names", [False, True])
def test_a_subject_is_known_by_its_runs(tmp_path, row_names):
    rows = [
        f"{40 + 7 * chick + day},{'AB'[chick // 3]},{day},{chick // 2},{chick}"
        for chick in range(6)
        for day in range(3)
    ]
    lines = ["weight,Diet,day no,pen,Chick", *rows]
    lines = [f'"{at or ""}",{line}' for at, line in enumerate(lines)] if row_names else lines
    study = completed_draft(tmp_path, drafted(tmp_path, "\n".join(lines)), column="Diet")
    assert (study.data.subject, study.timing.baseline) == ("Chick", ["Diet", "pen"])


def completed_draft(folder, draft, **values):
    for key, value in values.items():
        draft = re.sub(rf"{key}:  # FILL IN.*", f"{key}: {value}", draft)
    (folder / "study.yaml").write_text(draft)
    return riskset.load(folder / "study.yaml")


def test_row_names_are_the_subject_of_a_sorted_table(tmp_path):
    content = '"","age","futime","death"\n' + "".join(f'"{n + 1}",{90 - n // 4},{5 + n},{n % 2}\n' for n in range(12))
    draft = uncommented(drafted(tmp_path, content))
    study = completed_draft(tmp_path, draft, initial="alive", transitions="{alive: [dead]}")
    assert (study.data.subject, study.timing.baseline) == ("row.names", ["age"])
    assert riskset.fit("study.yaml").pick("rates", "rate")["estimate"].to_list() == pytest.approx([6 / 126])


def test_a_subject_is_not_guessed_at_random(tmp_path):
    (tmp_path / "data.csv").write_text("age,futime,death\n60,1.5,1\n60,2.5,1\n70,3.5,1\n")
    result = run("init", "data.csv")
    assert (result.exit_code, "--subject" in result.output) == (2, True)


@pytest.mark.parametrize(("words", "family"), [("ny", "binomial"), (["No", "Yes"], "binomial"), ("37", "gaussian")])
def test_drafted_analyses_of_visits_use_the_names_in_the_data(tmp_path, words, family):
    rows = (f"{n},{'ab'[n % 2]},{week},{words[(n + week) % 2]}\n" for n in range(4) for week in range(3))
    study = completed_draft(tmp_path, uncommented(drafted(tmp_path, "id,trt,visit no,y\n" + "".join(rows))))
    assert (study.design, study.outcome.value) == ("visits", "y")
    assert [each.family for each in study.analyses.values()] == [family, family]
    assert not riskset.audit("study.yaml").errors


def test_drafted_regimes_are_the_levels_of_treatment(tmp_path):
    content = "id,month,drug,died\n1,0,high dose,0\n1,1,none,1\n2,0,low,0\n2,1,none,0\n"
    draft = uncommented(drafted(tmp_path, content)).replace("  # model: the", "  model: 1  # the")
    study = completed_draft(tmp_path, re.sub(r"eligibility:\n.*\n.*\n", "", draft), order="[drug, died]")
    assert list(study.regimes) == ["always_high dose", "always_low", "always_none"]


def test_an_example_comes_with_its_licence(tmp_path):
    for name, licences in [("cohort", []), ("heart", ["LGPL-2"]), ("mgus", ["LGPL-2"]), ("blues", ["GPL-2", "LGPL-2"])]:
        assert run("init", "--example", name).exit_code == 0
        assert sorted(path.name for path in tmp_path.glob("*GPL*")) == licences
    assert (tmp_path / "GPL-2").read_bytes() == (ROOT / "sample_data/licences/GPL-2").read_bytes()
