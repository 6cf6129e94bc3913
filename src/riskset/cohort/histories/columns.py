"""The columns that define the risk sets. Everything else reads these, and filters by no logic of its own."""

import polars as pl

from riskset.cohort.subjects import VERDICT
from riskset.numerics.timeline import ROUNDING

START = "<start>"
"""On the study's scale, as are all times here. Times of a subject that differ only by rounding are made the same."""
STOP = "<stop>"
ENTRY = "<entry>"
BEGIN = "<begin>"
"""The later of START and ENTRY."""
ONSET = "<onset>"
"""When the state was entered: the last transition, or else the first start."""
UNSEEN_ONSET = "<unseen onset>"
"""The state may have been entered before ONSET, or during a gap."""
HOLED = "<holed>"
"""The subject has a row without usable times, which may be the one that a gap lacks."""
SOURCE = "<source>"
"""The number of the state during the spell."""
TARGET = "<target>"
"""The number of the state just after it."""
MOVE = "<move>"
"""The number of the transition that ends the spell, STAYS, or UNLISTED."""
AT_RISK = "<at risk>"
"""The subject is in the risk set of SOURCE during (BEGIN, STOP], and the spell's transition counts."""
ON_PATH = "<on path>"
"""The spell is part of the path from time 0 of someone who was still followed at entry, in a state that can be left."""
ENTRY_STATE = "<entry state>"
"""The number of the state just after entry."""

STAYS = -1
UNLISTED = -2
"""A state or a transition that the study does not list."""

ELIGIBLE = pl.col(VERDICT).is_null()
JUMPS = pl.col(MOVE) != STAYS


def same_time(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return (a - b).abs() <= ROUNDING * pl.max_horizontal(a.abs(), b.abs())
