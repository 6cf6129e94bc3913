"""Rules about keys, baseline values, entry and needed values, which every design shares."""

import math
from collections.abc import Iterator, Sequence

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Rule
from riskset.cohort.subjects import SELECTED, UNDECIDED, VERDICT
from riskset.language.layout import FOLLOWED, OPENS, at_first_row
from riskset.language.syntax import Node
from riskset.language.text import locate
from riskset.spec.study import Study

MISSING_KEY = Rule(
    "missing-key",
    "error",
    detects="A row has no subject, no time or no cluster.",
    bias="The row belongs to nobody's history. Dropping it would lose person-time, and perhaps an event.",
    remedy="fill in the key, or remove the row from the data",
    fixed=True,
    failing="id,month\n7,0\n,1",
    mended="id,month\n7,0\n7,1",
)
DUPLICATE_PERIOD = Rule(
    "duplicate-period",
    "error",
    detects="Two rows have the same subject and time. Every row after the first counts.",
    bias="The period is counted twice, and lag() reads the copy in place of the period before.",
    remedy="keep one row per subject and period; a join with repeated keys is the usual cause",
    fixed=True,
    failing="id,month\n7,0\n7,1\n7,1",
    mended="id,month\n7,0\n7,1",
)
OFF_GRID_TIME = Rule(
    "off-grid-time",
    "error",
    detects="A time is not on the grid of periods, or the schedule of visits.",
    bias="Rounding it could move a measurement to before a decision that it followed.",
    remedy="assign each row to a period in the data, or correct `timing`",
    fixed=True,
    failing="id,month\n7,0\n7,1.5\n7,2",
    mended="id,month\n7,0\n7,1\n7,2",
)
VARYING_BASELINE = Rule(
    "varying-baseline",
    "error",
    detects="A baseline variable differs from the subject's first value.",
    bias="A value that changes may carry the effect of treatment into a model that takes it as fixed beforehand.",
    remedy="repeat the first value in every row, or declare the column as time-varying in `timing`",
    failing="id,month,age\n7,0,41\n7,1,42",
    mended="id,month,age\n7,0,41\n7,1,41",
)
INVALID_WEIGHT = Rule(
    "invalid-weight",
    "error",
    detects="A sampling weight is empty, zero, negative or infinite.",
    bias="The subject would vanish from every fit, or count against the others, while still being counted.",
    remedy="give every subject a positive weight, or leave some out with `data.where`",
    fixed=True,
    failing="data: {weight: w}\n\nid,month,w\n7,0,0\n8,0,1.5",
    mended="data: {weight: w, where: w > 0}\n\nid,month,w\n7,0,0\n8,0,1.5",
)
UNKNOWN_ELIGIBILITY = Rule(
    "unknown-eligibility",
    "error",
    detects="`decision`, an entry criterion or `data.where` is neither true nor false for someone at risk.",
    bias="Taking unknown for ineligible removes decisions by a cause, missingness, that is seldom random.",
    remedy="say what an empty value means, with coalesce(), is_missing() or lag(..., fill=)",
    fixed=True,
    failing="eligibility: {decision: lag(haart) == 0, otherwise: 1}\n\nid,month,haart\n7,0,0",
    mended='eligibility: {decision: "lag(haart, fill=0) == 0", otherwise: 1}\n\nid,month,haart\n7,0,0',
)
MISSING_COVARIATE = Rule(
    "missing-covariate",
    "error",
    detects="A model or a regime needs a value that is empty or not finite, in its own risk set.",
    bias="Dropping the row changes the risk set of one model alone, and breaks the product that forms the weight.",
    remedy="say what to use, with locf(), coalesce() or lag(..., fill=), or impute it first",
    fixed=True,
    failing="treatment: {model: cd4}\n\nid,month,cd4\n7,0,410\n7,1,",
    mended="treatment: {model: locf(cd4)}\n\nid,month,cd4\n7,0,410\n7,1,",
)
NO_LOOK_BACK = Rule(
    "no-look-back",
    "error",
    detects="An entry criterion uses lag() where the subject has no such earlier row, so only `fill` would decide.",
    bias="Someone with no history passes a washout, and prevalent users enter as new ones.",
    remedy="add an earlier criterion such as `not is_missing(lag(x))`, or supply the history rows",
    failing="""
        timing: {start: 0}
        eligibility:
          entry:
            new_user: lag(haart, fill=0) == 0

        id,month,haart
        7,-1,0
        7,0,1
        8,0,1
    """,
    mended="""
        timing: {start: 0}
        eligibility:
          entry:
            seen_before: not is_missing(lag(haart))
            new_user: lag(haart) == 0

        id,month,haart
        7,-1,0
        7,0,1
        8,0,1
    """,
)
EMPTY_COHORT = Rule(
    "empty-cohort",
    "warning",
    detects="Nobody enters the cohort.",
    bias="The other rules have no rows to judge, so their silence means nothing.",
    remedy="check the entry criteria against the attrition table, and `timing.start`",
    failing="eligibility: {entry: {adult: age >= 180}}",
    mended="eligibility: {entry: {adult: age >= 18}}",
)


def key_checks(study: Study, *times: str) -> Iterator[Check]:
    for name in (study.data.subject, *times):
        yield Check(MISSING_KEY, pl.col(name).is_null(), f"`{name}` is empty", locate(name))


def subject_checks(study: Study, baseline: Sequence[str], rows: pl.Expr) -> Iterator[Check]:
    """On an arranged table whose entry is judged. Baseline values are compared in `rows`."""
    data, first = study.data, pl.col(FOLLOWED) == 0
    entered = first & pl.col(VERDICT).is_null()
    for name in filter(None, dict.fromkeys([*baseline, data.cluster, data.weight])):
        message, fixed = f"`{name}` changes within a subject", name in (data.cluster, data.weight)
        yield Check(VARYING_BASELINE, rows & _varies(name), message, locate(name), screen=_changes(name), fixed=fixed)
    if data.cluster:
        yield Check(
            MISSING_KEY, entered & pl.col(data.cluster).is_null(), f"`{data.cluster}` is empty", locate(data.cluster)
        )
    if data.weight:
        valid = (pl.col(data.weight).is_finite() & (pl.col(data.weight) > 0)).fill_null(False)
        yield Check(INVALID_WEIGHT, entered & ~valid, f"`{data.weight}` is not a positive number", locate(data.weight))
    if data.where:
        place = data.where.location
        yield Check(
            VARYING_BASELINE, rows & _varies(SELECTED), "`data.where` changes within a subject", place, fixed=True
        )
        unknown = first & rows & pl.col(SELECTED).is_null() & at_first_row(pl.col(SELECTED)).is_null()
        yield Check(UNKNOWN_ELIGIBILITY, unknown, "`data.where` is unknown", place)


def look_back(study: Study, *criteria: Node) -> int:
    """How many earlier rows some entry criteria read."""
    return max((use.lag for use in study.scope.uses(*criteria) if not use.tested), default=0)


def entry_checks(study: Study, unless: pl.Expr) -> Iterator[Check]:
    for number, (name, criterion) in enumerate(study.eligibility.entry.items()):
        undecided = (pl.col(FOLLOWED) == 0) & pl.col(VERDICT).eq_missing(number) & pl.col(UNDECIDED) & ~unless
        yield Check(UNKNOWN_ELIGIBILITY, undecided, f"the entry criterion `{name}` is unknown", criterion.location)


def lacking(node: Node) -> str:
    """The column that says where a node has no finite value."""
    return f"<lacks {node.key}>"


def lacks(values: pl.Series) -> pl.Series:
    return ~values.is_finite().fill_null(False) if values.dtype.is_float() else values.is_null()


def is_complete(values: pl.Series) -> bool:
    """A quick way to see that nothing `lacks`."""
    return not values.has_nulls() and (not values.dtype.is_float() or math.isfinite(values.sum()))


def covariate_check(owner: str, node: Node, rows: pl.Expr) -> Check:
    """The table must have the column `lacking(node)`."""
    message = f"{owner} needs `{node.text}`, which is empty or not finite"
    return Check(MISSING_COVARIATE, rows & pl.col(lacking(node)), message, node.location, screen=lacking(node))


def _changes(name: str) -> pl.Expr:
    return pl.col(name).ne_missing(pl.col(name).shift()) & ~OPENS


def _varies(name: str) -> pl.Expr:
    return pl.col(name).ne_missing(at_first_row(pl.col(name)))
