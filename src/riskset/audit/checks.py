"""Rules about rows: named polars expressions, evaluated together on each part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from riskset.audit.findings import OFFENDERS, Audit, Rule
from riskset.errors import Location
from riskset.language.layout import ROW, flags_in
from riskset.spec.study import Severity, Study

SHOWN_ROWS = 10


@dataclass(frozen=True)
class Check:
    """One rule applied to one place in the study."""

    rule: Rule
    broken: pl.Expr
    """True, or null, in each offending row: a verdict that cannot be reached never passes."""
    message: str
    location: Location | None = None
    remedy: str = ""
    severity: Severity | None = None
    """In place of the rule's default."""
    screen: pl.Expr | str | None = None
    """Something cheap, or a column, that is true in some row of any part where the check can find a fault."""
    fixed: bool = False
    """It stays an error when the study lowers the rule."""


def offending(frame: pl.DataFrame, checks: Sequence[Check], study: Study, time: pl.Expr) -> pl.DataFrame:
    """A part's offending rows, with the number of their check. A row counts once under each rule."""
    live = _unscreened(frame, checks)
    verdicts = flags_in(frame, (checks[at].broken for at in live), unknown=True)
    found = [pl.DataFrame(schema={"check": pl.Int32} | OFFENDERS)]
    blamed: dict[Rule, pl.Series] = {}
    for at, broken in zip(live, verdicts, strict=True):
        if not broken.any():
            continue
        check = checks[at]
        earlier = blamed.get(check.rule, broken & False)
        blamed[check.rule] = broken | earlier
        keys = frame.select(source_row=ROW, subject=study.data.subject, time=time).filter(broken & ~earlier)
        found.append(keys.select(pl.lit(at).alias("check"), pl.lit(check.rule.name).alias("rule"), pl.all()))
    return pl.concat(table.cast(found[0].schema) for table in found) if blamed else found[0]


def _unscreened(frame: pl.DataFrame, checks: Sequence[Check]) -> list[int]:
    screens = {at: check.screen for at, check in enumerate(checks) if check.screen is not None}
    computed = frame.select(x.alias(str(at)) for at, x in screens.items() if isinstance(x, pl.Expr))
    clear = {at for at, x in screens.items() if not (frame[x] if isinstance(x, str) else computed[str(at)]).any()}
    return [at for at in range(len(checks)) if at not in clear]


def audit_of(offenders: pl.DataFrame, checks: Sequence[Check], study: Study) -> Audit:
    """The findings of `checks`, from the offending rows of all parts."""
    offenders = offenders.sort("check", "source_row", "time")
    findings = []
    for (at,), rows in offenders.partition_by("check", as_dict=True).items():
        check = checks[at]
        rule = replace(check.rule, severity=check.severity or check.rule.severity)
        finding = rule.finding(study, check.message, check.location, check.remedy)
        finding = replace(finding, severity="error") if check.fixed else finding
        first = rows["source_row"].drop_nulls().unique(maintain_order=True).head(SHOWN_ROWS)
        subjects = rows["subject"].drop_nulls().n_unique()
        findings.append(replace(finding, rows=rows.height, subjects=subjects, source_rows=tuple(first)))
    return Audit(tuple(findings), frozenset(check.rule.name for check in checks), offenders=offenders.drop("check"))
