"""Rules about when things become known. They need no data, and serve every design."""

from collections.abc import Iterator

from riskset.audit.findings import Audit, Finding, Rule, ran
from riskset.language.timing import Use
from riskset.spec.study import Reading, Study

LOOK_AHEAD = Rule(
    "look-ahead",
    "error",
    detects="A model, a criterion or a regime uses something that is not yet known at its moment.",
    bias="Adjusting for what treatment has changed removes part of its effect, and selects on its consequences.",
    remedy="use the earlier period's value with lag(), or correct `timing.order`",
    fixed=True,
    failing="timing: {order: [haart, cd4, dropout, died]}\ntreatment: {model: cd4}",
    mended="timing: {order: [haart, cd4, dropout, died]}\ntreatment: {model: 'lag(cd4, fill=500)'}",
)
UNDECLARED_TIMING = Rule(
    "undeclared-timing",
    "error",
    detects="A model, a criterion or a regime uses a column that `timing` does not place.",
    bias="Nothing can show that the column is known in time, so a look-ahead would pass unseen.",
    remedy="list the column in `timing`, under the moment at which it becomes known",
    fixed=True,
    failing="timing: {baseline: []}\ntreatment: {model: age + cd4}",
    mended="timing: {baseline: [age]}\ntreatment: {model: age + cd4}",
)


def audit_timing(study: Study) -> Audit:
    findings = [finding for reading in study.readings() for finding in timing_faults(study, reading)]
    for name in filter(study.places.__contains__, study.derived):
        reading = Reading(f"the variable `{name}`", (study.variables[name],), study.places[name] + 1, f"`{name}`")
        findings += timing_faults(study, reading)
    return ran([LOOK_AHEAD, UNDECLARED_TIMING], findings)


def is_timely(study: Study, reading: Reading) -> bool:
    return not any(timing_faults(study, reading))


def timing_faults(study: Study, reading: Reading) -> Iterator[Finding]:
    """One finding for each column that the reading may not use."""
    blamed = set()
    for use in study.scope.uses(*reading.nodes):
        if use.column in blamed:
            continue
        if use.column not in study.places:
            message = f"{reading.owner} uses `{use.column}`, and `timing` does not say when that is known"
            alike = next((name for name in study.places if name.casefold() == use.column.casefold()), None)
            remedy = f"write `{alike}`, as `timing` does: case counts within a study file" if alike else ""
            yield UNDECLARED_TIMING.finding(study, message, use.chain[0].location, remedy, chain_of(study, use))
        elif study.is_late(use, reading):
            yield _look_ahead(study, reading, use)
        else:
            continue
        blamed.add(use.column)


def chain_of(study: Study, use: Use) -> str:
    """The definitions that lead from what was written to the column."""
    steps = [f"{name.name} = {study.variables[name.name].text}" for name in use.chain[:-1]]
    return "; ".join(steps).removeprefix(f"{use.chain[0].name} ")


def _look_ahead(study: Study, reading: Reading, use: Use) -> Finding:
    written = use.chain[0].name
    if reading.before is None:
        message = f"{reading.owner} uses `{written}`, which is not known before {reading.deadline}"
        remedy = f"use baseline variables, or list `{use.column}` under `timing.baseline` if it is one"
    else:
        message = f"{reading.owner} uses `{written}`, which is not known until after {reading.deadline}"
        remedy = f"use lag({use.chain[0].text}), or move `{use.column}` earlier in `timing` if it is measured first"
    reason = f"`timing` does not put `{use.column}` before {reading.deadline}"
    label = ", and ".join(filter(None, [chain_of(study, use), reason]))
    return LOOK_AHEAD.finding(study, message, use.chain[0].location, remedy, label)
