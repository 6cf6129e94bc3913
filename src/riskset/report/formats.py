"""Audits as data for other programs. They name no subject, unless the offending rows are asked for."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from riskset.audit.checks import SHOWN_ROWS
from riskset.audit.findings import Audit, Finding
from riskset.errors import Problem
from riskset.language.values import show
from riskset.spec.study import Study

UNUSABLE = "unusable-input"
"""Stands for the rule, where a study or its data could not be audited at all."""
SHOWN_OFFENDERS = 20

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Verdict:
    """What became of one study file."""

    file: str
    audit: Audit = field(default_factory=Audit)
    problems: Sequence[Problem] = ()
    """Why it could not be audited."""
    failing: Sequence[str] = ("error",)
    """The severities that fail the run."""
    show_rows: bool = False

    @property
    def findings(self) -> list[Finding]:
        refused = (Finding(UNUSABLE, "error", each.message, each.remedy, each.location) for each in self.problems)
        return [*refused, *self.audit.findings]

    def details(self, finding: Finding) -> list[str]:
        """A finding as lines of printable text."""
        lines = [finding.message, finding.label, rows_of(finding), finding.remedy and f"help: {finding.remedy}"]
        if self.show_rows:
            rows = self.audit.offenders.filter(rule=finding.rule)
            rows = rows.filter(rows["source_row"].is_in(finding.source_rows)).head(SHOWN_OFFENDERS)
            lines += [
                f"source row {row}: subject {subject}, time {show(time)}" for _, row, subject, time in rows.rows()
            ]
        return [printable(line) for line in lines if line]


def printable(text: object) -> str:
    """Without the characters that steer a terminal, reorder text, or are not allowed in XML."""
    return _CONTROL.sub("\ufffd", re.sub(r"[\t\n]", " ", str(text)))


def counted(size: int, noun: str) -> str:
    return f"{size:,} {noun}{'' if size == 1 else 's'}"


def rows_of(finding: Finding) -> str:
    if not finding.rows:
        return ""
    numbers = finding.source_rows
    shown = ", ".join(map(str, numbers)) + ", ..." * (finding.rows > len(numbers) >= SHOWN_ROWS)
    where = f": source row{'s' * (len(numbers) > 1)} {shown}" if numbers else ""
    return counted(finding.rows, "row") + f" of {counted(finding.subjects, 'subject')}" * bool(finding.subjects) + where


def audit_record(study: Study, audit: Audit) -> dict[str, object]:
    """The content of `audit.json`."""
    findings = list(map(_finding_record, audit.findings))
    return {"format": 1, "study": study.document.file, "findings": findings} | _rule_records(audit)


def as_json(verdicts: Sequence[Verdict]) -> str:
    findings = [{"study": each.file} | _finding_record(finding) for each in verdicts for finding in each.findings]
    studies = [
        {"study": each.file}
        | _rule_records(each.audit)
        | ({"offenders": _offenders(each.audit)} if each.show_rows else {})
        for each in verdicts
    ]
    return json.dumps({"format": 1, "findings": findings, "studies": studies}, indent=2)


def as_github(verdicts: Sequence[Verdict]) -> str:
    """Workflow commands, one line each."""
    return "\n".join(_annotation(each, finding) for each in verdicts for finding in each.findings)


def _annotation(verdict: Verdict, finding: Finding) -> str:
    properties: dict[str, object] = {"file": relative(verdict.file), "title": f"riskset: {finding.rule}"}
    if place := finding.location:
        properties |= {"line": place.line, "col": place.column, "endColumn": place.column + place.length - 1}
    listed = ",".join(f"{key}={_escaped(printable(value), '%:,')}" for key, value in properties.items())
    message = _escaped("\n".join(verdict.details(finding)), "%\n")
    return f"::{'notice' if finding.severity == 'note' else finding.severity} {listed}::{message}"


def _escaped(text: str, characters: str) -> str:
    return text.translate({ord(each): f"%{ord(each):02X}" for each in characters})


def relative(file: str) -> str:
    """From the working folder if it lies below, which is how a CI service finds a file in the repository."""
    path = Path(file)
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _offenders(audit: Audit) -> list[dict[str, object]]:
    # JSON has no infinity, which a time off the grid can be.
    rows: list[dict[str, object]] = json.loads(audit.offenders.write_json())
    return rows


def _rule_records(audit: Audit) -> dict[str, object]:
    skipped = [{"rule": name, "reason": reason} for name, reason in sorted(audit.skipped.items())]
    return {"passed": sorted(audit.checked - {finding.rule for finding in audit.findings}), "skipped": skipped}


def _finding_record(finding: Finding) -> dict[str, object]:
    place = finding.location
    return asdict(finding) | {"location": place and {"file": place.file, "line": place.line, "column": place.column}}
