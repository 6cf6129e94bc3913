"""Rules, their findings, and the audit that holds them."""

from dataclasses import dataclass, field

import polars as pl

from riskset.errors import Location, Problem, RisksetError
from riskset.results import Table
from riskset.spec.study import Severity, Study

OFFENDERS = pl.Schema({"rule": pl.String(), "source_row": pl.Int64(), "subject": pl.String(), "time": pl.Float64()})


@dataclass(frozen=True)
class Finding:
    """One rule broken in one place. It names no subject."""

    rule: str
    severity: Severity
    message: str
    remedy: str
    location: Location | None = None
    label: str = ""
    """What to write beside the marked stretch of the study file."""
    rows: int = 0
    subjects: int = 0
    source_rows: tuple[int, ...] = ()
    """The first few of the offending rows."""


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    detects: str
    bias: str
    """What goes wrong if nobody notices."""
    remedy: str
    failing: str = ""
    """A few lines of a study file or of data that break the rule."""
    mended: str = ""
    """The same lines, put right."""
    fixed: bool = False
    """Its severity cannot be lowered, because no fit is defined, or none is valid, while it is broken."""

    def stops(self, study: Study) -> bool:
        """Whether the study leaves this rule an error. Only then may its findings stand in for what follows."""
        return study.audit.severity.get(self.name, self.severity) == "error"

    def finding(
        self, study: Study, message: str, location: Location | None = None, remedy: str = "", label: str = ""
    ) -> Finding:
        severity = study.audit.severity.get(self.name, self.severity)
        return Finding(self.name, severity, message, remedy or self.remedy, location, label)


@dataclass(frozen=True)
class Audit:
    """What the rules found. Audits of successive stages add up."""

    findings: tuple[Finding, ...] = ()
    checked: frozenset[str] = frozenset()
    """The rules that ran in full."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The rules that could not, and why."""
    tables: tuple[Table, ...] = ()
    offenders: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=OFFENDERS), repr=False)
    """One row per offending row. This is patient-level data."""

    def __add__(self, later: "Audit") -> "Audit":
        skipped = {name: why for name, why in self.skipped.items() if name not in later.checked} | later.skipped
        return Audit(
            self.findings + later.findings,
            (self.checked | later.checked) - skipped.keys(),
            skipped,
            self.tables + later.tables,
            self.offenders.vstack(later.offenders),
        )

    @property
    def errors(self) -> list[Finding]:
        return self.at_least("error")

    def at_least(self, severity: Severity) -> list[Finding]:
        ranks = ["note", "warning", "error"]
        return [each for each in self.findings if ranks.index(each.severity) >= ranks.index(severity)]


def ran(rules: list[Rule], findings: list[Finding]) -> Audit:
    return Audit(tuple(findings), frozenset(rule.name for rule in rules))


def not_run(rules: list[Rule], reason: str) -> Audit:
    return Audit(skipped={rule.name: reason for rule in rules})


class AuditError(RisksetError):
    """The audit found a fault, so nothing was built or fitted."""

    exit_code = 1

    def __init__(self, audit: Audit, severity: Severity = "error") -> None:
        found = audit.at_least(severity)
        super().__init__(*(Problem(f"{each.rule}: {each.message}", each.remedy, each.location) for each in found))
        self.audit, self.severity = audit, severity

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.audit, self.severity)
