"""The timing tables: what happens in each period, what each model reads, and what each regime gives."""

from collections.abc import Iterable, Iterator
from functools import partial

import polars as pl

from riskset.cohort.periods.cohort import Counts
from riskset.cohort.periods.grid import Grid
from riskset.designs.periods.cells import Calendar, Row
from riskset.designs.periods.steps import steps_of
from riskset.language.syntax import Node
from riskset.results import Table
from riskset.spec.periods.analyses import Recursion
from riskset.spec.periods.sections import RegimeRule
from riskset.spec.periods.study import PeriodStudy


def schedule_tables(study: PeriodStudy, grid: Grid | None, counts: Counts | None = None) -> tuple[Table, ...]:
    calendar, index = Calendar(study, grid), study.timing.index
    notation = "" if study.data.wide else f"x[t] is x in this {index}, and x[..t] its history up to then."
    unless = f"Where `{study.decision.text}` is false, every regime gives `{study.otherwise.text}`."
    tables = [
        _table(
            "timing",
            f"Timing, by {index}",
            ["periods", "before treatment", "treatment", "after treatment", "outcome"],
            calendar.by_period(partial(_period, calendar)),
            f"Baseline: {', '.join(study.timing.baseline) or 'nothing'}. "
            f"Order within a period: {' < '.join(map(', '.join, study.timing.order))}.",
        ),
        _table(
            "model_inputs", "What each model reads", ["model", "periods", "of", "reads"], _inputs(calendar), notation
        ),
        _table(
            "regimes",
            "Regimes",
            ["regime", "periods", "treatment"],
            _regimes(calendar),
            unless if study.eligibility.decision else "",
        ),
        _table(
            "analysis_steps",
            "Regressions and weights of each analysis",
            ["analysis", "periods", "response", "regression reads", "weight has factors for"],
            steps_of(calendar, counts),
            "Sequential regressions run from the last to the first, and Q is the prediction of the next one in time."
            * any(isinstance(each, Recursion) for each in study.analyses.values()),
        ),
    ]
    return tuple(table for table in tables if table.frame.height)


def _table(name: str, title: str, header: list[str], rows: Iterable[Row], note: str) -> Table:
    frame = pl.DataFrame([list(map(str, row)) for row in rows], dict.fromkeys(header, pl.String), orient="row")
    return Table(name, title, frame, note)


def _period(calendar: Calendar, period: int) -> Row:
    study = calendar.study
    slots: list[list[str]] = [[], [], [], []]
    for name in (name for names in study.timing.order for name in names):
        side = (study.place(name) >= study.decision_place) + (study.place(name) > study.decision_place)
        source = calendar.source(name, period) if name in study.data.wide else name
        if source and (name != study.outcome.value or period == calendar.size - 1):
            slots[3 if name in study.endpoints else side].append(name if source == name else f"{name} = {source}")
    return tuple(", ".join(slot) for slot in slots)


def _inputs(calendar: Calendar) -> Iterator[Row]:
    study, treatment = calendar.study, calendar.study.treatment.column

    def rows(model: str, response: str, nodes: Iterable[Node]) -> Iterator[Row]:
        found = calendar.by_period(lambda at: (calendar.cell(response, at), calendar.reads(nodes, at)))
        return ((model, *row) for row in found if row[1])

    for name, criterion in study.eligibility.entry.items():
        yield f"entry: {name}", "first", "", calendar.reads([criterion], 0)
    if study.eligibility.decision:
        yield from rows("eligibility", treatment, [study.decision, study.otherwise])
    for name in study.weight_models:
        for reading, suffix in zip(study.model_readings(name), ("", ".numerator"), strict=False):
            yield from rows(study.model_name(name) + suffix, name, reading.nodes)


def _regimes(calendar: Calendar) -> Iterator[Row]:
    study = calendar.study
    for name, regime in study.regimes.items():
        if isinstance(regime, list):
            # A list of the wrong length is shown as it is written, for the audit's finding to be seen.
            known = calendar.grid or study.timing.start is not None
            start = calendar.grid.start if calendar.grid else study.timing.start or 0
            own = Calendar(study, Grid(start, study.timing.step if known else 1, len(regime)))
            rows = own.folded([_assignment(own, node.text, at) for at, node in enumerate(regime)])
            yield from ((name, periods if known else f"{periods}, from the start", text) for periods, text in rows)
        else:
            text = _in_words(regime, study) if isinstance(regime, RegimeRule) else regime.text
            yield from ((name, *row) for row in calendar.by_period(partial(_assignment, calendar, text)))


def _assignment(calendar: Calendar, text: str, period: int) -> Row:
    return (f"{calendar.cell(calendar.study.treatment.column, period) or '(no column)'} = {text}",)


def _in_words(rule: RegimeRule, study: PeriodStudy) -> str:
    text = rule.treat.text if rule.treat else study.treatment.levels[1]
    if rule.start_when:
        grace = f", or up to {rule.grace} later" if rule.grace else ""
        text += f" from the first period in which {rule.start_when.text}{grace}; before, {study.treatment.levels[0]}"
    return text + (f"; as recorded while {rule.free_when.text}" if rule.free_when else "")
