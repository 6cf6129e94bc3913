"""The tables that describe a cohort of spells."""

import numpy as np
import polars as pl

from riskset.cohort.histories.cohort import Cohort, Counts
from riskset.cohort.histories.columns import AT_RISK, BEGIN, SOURCE
from riskset.cohort.subjects import FILE, UNSELECTED, failing
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED
from riskset.language.syntax import column
from riskset.language.values import is_text
from riskset.numerics.arrays import ratio
from riskset.results import Table
from riskset.spec.histories.study import HistoryStudy

MAX_LEVELS = 20
"""Text with more values than this may identify subjects, and is not described."""


def attrition(study: HistoryStudy, subjects: int, unselected: int, excluded: dict[str, int], counts: Counts) -> Table:
    """`subjects` is how many leave at a step, and `remaining` how many go on."""
    steps = {FILE: 0} | ({UNSELECTED: unselected} if study.data.where else {})
    steps |= {failing(name): size for name, size in excluded.items()}
    if idle := subjects - sum(steps.values()) - int(counts["entered"].sum()):
        steps["never at risk after entry"] = idle
    frame = pl.DataFrame({"stage": "entry", "step": list(steps), "subjects": list(steps.values())})
    frame = frame.with_columns(remaining=subjects - pl.col("subjects").cum_sum())
    return Table("attrition", "Attrition", frame, "A subject counts under the first step that applies.")


def transitions(study: HistoryStudy, counts: Counts) -> Table:
    """Those that are listed, and any others that the data hold."""
    names, listed = study.states.names, study.states.ends
    recorded, excluded, events = (counts[key].astype(int) for key in ("recorded moves", "excluded moves", "events"))
    pairs = listed + [pair for pair in zip(*np.nonzero(recorded), strict=True) if pair not in listed]
    at, allowed = tuple(np.transpose(pairs)), np.arange(len(pairs)) < len(listed)
    frame = {
        "transition": [f"{names[source]}->{names[target]}" for source, target in pairs],
        "listed": allowed,
        "recorded": recorded[at],
        "excluded": excluded[at],
        "before_entry": (recorded - excluded - events)[at] * allowed,
        "events": events[at],
        "exposure": counts["used"][at[0]],
    }
    note = "`excluded` is by entry criteria, and `before_entry` includes a transition exactly at entry."
    return Table("transitions", "Transitions", pl.DataFrame(frame), note)


def person_time(study: HistoryStudy, counts: Counts) -> Table:
    keys = ["recorded", "excluded", "before entry", "absorbed", "used", "gaps"]
    shown = (np.arange(len(study.states.names)) < study.states.transient) | (counts["recorded"] > 0)
    frame = pl.DataFrame({"state": study.states.names} | {key.replace(" ", "_"): counts[key] for key in keys})
    note = (
        "recorded = excluded + before_entry + absorbed + used. `absorbed` is time in a state that cannot be left. "
        "`gaps`, shown with the spell that follows, were never recorded."
    )
    return Table("person_time", "Person-time", frame.filter(shown), note)


def baseline_table(cohort: Cohort) -> Table:
    """The subjects at entry, unweighted, by the state that they enter in."""
    study = cohort.study
    names = [*study.timing.baseline, *study.timing.spell]

    def moments(frame: pl.DataFrame) -> list[pl.DataFrame]:
        values, first = Evaluator(frame, study.scope), frame[AT_RISK] & (frame[FOLLOWED] == 0)
        columns = [("time of entry", frame[BEGIN]), *((name, values(column(name))) for name in names)]
        state = frame[SOURCE].filter(first)
        return [
            _moments(at, name, x.filter(first), state)
            for at, (name, x) in enumerate(columns)
            if not x.dtype.is_temporal()
        ]

    n, mean, keys = pl.col("n"), pl.col("mean"), ["at", "variable", "level", "state"]
    pooled = (n * mean).sum() / n.sum()
    squares = (pl.col("squares") + n * (mean - pooled) ** 2).sum()
    found = pl.concat(cohort.rows.total(moments)).group_by(keys).agg(n.sum(), mean=pooled, squares=squares)
    found = found.filter(pl.col("level").n_unique().over("at") <= MAX_LEVELS).sort("at", "level", "state")
    states, numeric = found["state"].to_numpy(), pl.col("level").is_null()
    frame = found.select(
        "variable",
        "level",
        state=pl.Series(study.states.names).gather(states),
        subjects=n,
        share=ratio(found["n"].to_numpy(), cohort.counts["entered"][states]),
        mean=pl.when(numeric).then(mean),
        sd=pl.when(numeric, n > 1).then((pl.col("squares") / (n - 1)).sqrt()),
    )
    note = "`subjects` have that level, or a known value; `share` is of those who enter in the state. Unweighted."
    return Table("baseline", "Subjects at entry", frame, note)


def _moments(at: int, name: str, values: pl.Series, state: pl.Series) -> pl.DataFrame:
    """Each level's count, or a number's count, mean and sum of squares about it, by state."""
    text, x = is_text(values), pl.col("x")
    table = pl.DataFrame({"x": values.cast(pl.String if text else pl.Float64), "state": state}).drop_nulls()
    if text:
        levels = table["x"].unique().sort().head(MAX_LEVELS + 1)
        table = table.filter(x.is_in(levels.implode())).with_columns(level=x, x=pl.lit(0.0))
    else:
        table = table.with_columns(level=pl.lit(None, pl.String))
    sums = table.group_by("level", "state").agg(n=pl.len().cast(pl.Int64), mean=x.mean(), squares=x.var(0) * pl.len())
    return sums.with_columns(at=pl.lit(at), variable=pl.lit(str(name)))
