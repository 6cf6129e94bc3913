"""The table of spells as users get it."""

import polars as pl

from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import AT_RISK, BEGIN, ENTRY, JUMPS, MOVE, ONSET, SOURCE, START, STOP, TARGET
from riskset.data.ids import is_subject
from riskset.language.evaluate import Evaluator
from riskset.language.layout import ROW
from riskset.language.syntax import column
from riskset.results import Table
from riskset.spec.histories.study import HistoryStudy

NAME = "spells"


def built_rows(study: HistoryStudy, frame: pl.DataFrame) -> pl.DataFrame:
    """Keys, risk sets, and the study's other columns and variables. One whose name is taken gets the prefix `data.`."""
    own, subject = _risk_sets(study, frame), study.data.subject
    values, ends = Evaluator(frame, study.scope), (study.states.source, study.states.to)
    shown = [key for key, node in study.timing.moments.items() if node == column(key) and not study.timing.origin]
    names = [name for name in dict.fromkeys([subject, *study.columns(), *study.variables]) if name not in ends]
    given = [values(column(name)).alias(f"data.{name}" if name in own else name) for name in names if name not in shown]
    # Parts hold numbers in the smallest type that suits each; a file needs one type for all.
    given = [each.cast(pl.Float64) if each.dtype.is_numeric() else each for each in given]
    return pl.DataFrame([given[0], *own, *given[1:]])


def traced(cohort: Cohort, subject: str) -> list[Table]:
    study = cohort.study
    rows = cohort.rows.total(
        lambda frame: built_rows(study, frame.filter(is_subject(frame[study.data.subject], subject)))
    )
    if rows.is_empty():
        return []
    at_risk, counted = pl.col("at_risk"), pl.col("transition").is_not_null()
    verdict = pl.when(counted).then(pl.lit("counts")).when(pl.col("to").is_not_null()).then(pl.lit("not after entry"))
    spells = rows.select(
        "from",
        "to",
        verdict.alias("transition"),
        pl.col("source_row").alias("row"),
        "start",
        "stop",
        pl.when(at_risk).then(pl.max_horizontal("start", "entry")).alias("at risk from"),
        "exposure",
        *(["onset"] if "onset" in rows else []),
    )
    note = f"Entry is at {rows['entry'][0]:.6g}. A spell is at risk after entry, up to and including its stop."
    tables = [Table("trace", f"Spells of subject {subject}", spells, note)]
    known = [*study.timing.baseline, *study.timing.spell, *study.variables]
    if covariates := [name for each in known for name in (each, f"data.{each}") if name in rows]:
        tables.append(Table("covariates", "Covariates", rows.select(list(dict.fromkeys(["start", *covariates])))))
    return tables


def _risk_sets(study: HistoryStudy, frame: pl.DataFrame) -> pl.DataFrame:
    def named(names: list[str], number: pl.Expr) -> pl.Expr:
        return pl.lit(pl.Series(names, dtype=pl.Enum(names))).gather(number)

    states, counts = study.states, pl.col(AT_RISK) & JUMPS
    return frame.select(
        source_row=ROW,
        start=START,
        stop=STOP,
        entry=ENTRY,
        **{"from": named(states.names, pl.col(SOURCE))},
        to=named(states.names, pl.when(JUMPS).then(TARGET)),
        at_risk=AT_RISK,
        exposure=pl.when(AT_RISK).then(pl.col(STOP) - pl.col(BEGIN)).otherwise(0.0),
        transition=named([move.label for move in states.moves], pl.when(counts).then(MOVE)),
        **({"onset": ONSET} if ONSET in frame else {}),
    )
