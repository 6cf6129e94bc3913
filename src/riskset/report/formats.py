"""An audit as data for other programs. It names no subject."""

from dataclasses import asdict

from riskset.audit.findings import Audit, Finding
from riskset.spec.study import Study


def audit_record(study: Study, audit: Audit) -> dict[str, object]:
    found = {finding.rule for finding in audit.findings}
    return {
        "format": 1,
        "study": study.document.file,
        "findings": list(map(_finding_record, audit.findings)),
        "passed": sorted(audit.checked - found),
        "skipped": [{"rule": name, "reason": reason} for name, reason in sorted(audit.skipped.items())],
    }


def _finding_record(finding: Finding) -> dict[str, object]:
    place = finding.location
    return asdict(finding) | {"location": place and {"file": place.file, "line": place.line, "column": place.column}}
