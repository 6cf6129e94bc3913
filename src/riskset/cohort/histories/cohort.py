"""A built cohort of spells, and where its person-time went."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort.histories.columns import (
    AT_RISK,
    BEGIN,
    ELIGIBLE,
    ENTRY,
    JUMPS,
    MOVE,
    SOURCE,
    START,
    STOP,
    TARGET,
)
from riskset.cohort.sample import Sample
from riskset.data.parts import Parts
from riskset.language.layout import FOLLOWED, previous
from riskset.numerics.arrays import Array, sum_by
from riskset.spec.histories.study import HistoryStudy

Counts = dict[str, Array]
"""Sums by state; or, for `recorded moves`, `excluded moves` and `events`, by source and target."""


@dataclass(frozen=True)
class Cohort:
    study: HistoryStudy
    rows: Parts[pl.DataFrame]
    """Every spell of the eligible subjects, with the columns of `layout` and `columns` and the analyses' inputs."""
    sample: Sample
    counts: Counts


def count_spells(frame: pl.DataFrame, study: HistoryStudy) -> Counts:
    """A spell that runs backwards, or in a state that is not listed, is left to the audit."""
    size, used = len(study.states.names), pl.col(AT_RISK)
    start, stop, begin = map(pl.col, (START, STOP, BEGIN))
    length, after = (stop - start).clip(0), (stop - begin).clip(0)
    by_state = {
        "recorded": length,
        "excluded": length * ~ELIGIBLE,
        "before entry": (length - after) * ELIGIBLE,
        "absorbed": after * (ELIGIBLE & ~used),
        "used": after * used,
        "gaps": (start - pl.max_horizontal(previous(stop, start), ENTRY)).clip(0) * ELIGIBLE,
        "spells": used,
        "entered": used & (pl.col(FOLLOWED) == 0),
    }
    by_pair = {"recorded moves": JUMPS, "excluded moves": JUMPS & ~ELIGIBLE, "events": used & (pl.col(MOVE) >= 0)}
    known = (pl.col(SOURCE) >= 0) & (pl.col(TARGET) >= 0)
    table = frame.select(**by_state, **by_pair, pair=pl.when(known).then(pl.col(SOURCE) * size + pl.col(TARGET)))
    pair = table["pair"].fill_null(size * size).to_numpy().astype(np.intp)
    sums = {name: sum_by(table[name].to_numpy(), pair, size * size + 1)[:-1] for name in [*by_state, *by_pair]}
    return {
        name: x.reshape(size, size) if name in by_pair else x.reshape(size, size).sum(1) for name, x in sums.items()
    }
