"""Audits as a SARIF 2.1.0 log, for code scanning."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from riskset.audit.findings import Finding, Rule
from riskset.audit.registry import all_rules
from riskset.report.formats import UNUSABLE, Verdict, relative

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_UNUSABLE = Rule(
    UNUSABLE, "error", "The study file or its data cannot be used.", "Nothing was audited.", "see the message"
)
_ESCAPES = str.maketrans({"{": "{{", "}": "}}", "\\": "\\\\"})


def as_sarif(verdicts: Sequence[Verdict]) -> str:
    found = [(verdict, finding) for verdict in verdicts for finding in verdict.findings]
    known, names = all_rules() | {UNUSABLE: _UNUSABLE}, sorted({finding.rule for _, finding in found})
    skipped = [
        {"level": "note", "message": _text(f"{rule} was skipped: {reason}"), "locations": [_location(verdict)]}
        for verdict in verdicts
        for rule, reason in sorted(verdict.audit.skipped.items())
    ]
    driver = {"name": "riskset", "version": version("riskset"), "rules": [_rule(known[name]) for name in names]}
    run = {
        "tool": {"driver": driver},
        "invocations": [
            {"executionSuccessful": not any(each.problems for each in verdicts), "toolExecutionNotifications": skipped}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [_result(verdict, finding, names.index(finding.rule)) for verdict, finding in found],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _text(text: str) -> dict[str, str]:
    # Braces mark a placeholder in a SARIF message, and `[text](target)` a link.
    return {"text": text.translate(_ESCAPES).replace("](", "] (")}


def _rule(rule: Rule) -> dict[str, object]:
    return {
        "id": rule.name,
        "shortDescription": _text(rule.detects),
        "fullDescription": _text(f"{rule.detects} {rule.bias}"),
        "help": _text(f"To mend it: {rule.remedy}."),
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(verdict: Verdict, finding: Finding, index: int) -> dict[str, object]:
    return {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": finding.severity,
        "message": _text("\n".join(verdict.details(finding))),
        "locations": [_location(verdict, finding)],
        "properties": {"rows": finding.rows, "subjects": finding.subjects, "sourceRows": finding.source_rows},
    }


def _location(verdict: Verdict, finding: Finding | None = None) -> dict[str, object]:
    path, place = Path(relative(verdict.file)), finding.location if finding else None
    region = {"startLine": 1}
    if place:
        region = {"startLine": place.line, "startColumn": place.column, "endColumn": place.column + place.length}
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
