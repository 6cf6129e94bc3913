"""The chapters of a page, in the order that every design shares."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from riskset.audit.findings import Audit
from riskset.designs.result import Result
from riskset.report.formats import counted
from riskset.report.page.blocks import Block, Chapter, Contents, Points
from riskset.report.page.words import code, joined, named
from riskset.report.summaries.cells import clipped
from riskset.spec.load import DESIGNS

SEVERITIES = ["error", "warning", "note"]
MOST_OF_A_RULE, MOST_NOTES, MOST_FILES = 5, 20, 10

Manifest = dict[str, Any]


def contents_of(result: Result) -> Contents:
    found: Contents = import_module(f"{__package__}.{DESIGNS[result.study.design]}").contents(result)
    return found


def chapters_of(result: Result, contents: Contents, manifest: Manifest, passed: bool) -> list[Chapter]:
    summary = [("Question", contents.question)]
    if result.built:
        summary += [("Data", contents.data), *(("Answer" * (not at), x) for at, x in enumerate(contents.answer))]
        software = f"Analyses used riskset {manifest['versions']['riskset']}, which first audited the time indices."
        methods = [" ".join([*contents.methods, software])]
    else:
        summary, methods = [*summary, ("Status", _status(manifest, passed))], []
    chapters = {
        "Summary": [Points([*summary, ("Audit", _verdict(result.audit, bool(result.built)))])],
        "Assumptions": contents.assumptions if result.built else [],
        **({} if result.built else {"Findings": _findings(result)}),
        "Design and cohort": contents.cohort,
        **({"Findings": _findings(result), "Results": contents.results} if result.built else {}),
        "Checks of the models": contents.checks if result.built else [],
        "Methods": methods,
        "Versions and hashes": [_provenance(manifest)],
    }
    return [Chapter(title, found) for title, blocks in chapters.items() if (found := list(blocks))]


def _status(manifest: Manifest, passed: bool) -> str:
    if manifest["command"] == "fit":
        return "The run stopped at the findings below, so there are no estimates. Mend them, and run it again."
    what = "the study file and its data" if manifest["data"] else "the study file alone; no data were read"
    return f"The audit {'passed' if passed else 'failed'}. It covers {what}. An audit fits no models."


def _verdict(audit: Audit, fitted: bool) -> str:
    sizes = {severity: sum(each.severity == severity for each in audit.findings) for severity in SEVERITIES}
    found = joined(counted(size, severity) for severity, size in sizes.items() if size) or "nothing"
    text = f"{counted(len(audit.checked), 'rule')} checked, and {found} found"
    text += f"; {len(audit.skipped)} could not be checked." if audit.skipped else "."
    if rules := dict.fromkeys(each.rule for each in audit.at_least("warning")):
        text += f" {'Before relying on the answer, read' if fitted else 'Read'} the findings on {named(rules)}."
    return text


def _findings(result: Result) -> Iterator[Block]:
    audit = result.audit
    findings = sorted(audit.findings, key=lambda each: SEVERITIES.index(each.severity))
    rules = dict.fromkeys(each.rule for each in findings)
    shown = [each for rule in rules for each in [x for x in findings if x.rule == rule][:MOST_OF_A_RULE]]
    yield from shown
    yield from ["The audit found nothing."] * (not findings)
    if len(findings) > len(shown):
        yield f"`audit.json` has {counted(len(findings) - len(shown), 'more finding')} of these rules."
    notes = [f"{clipped(note[0].upper() + note[1:], 600)}." for note in result.notes]
    notes[MOST_NOTES:] = [f"The terminal shows {len(notes) - MOST_NOTES:,} more."] * (len(notes) > MOST_NOTES)
    items = [("Notes" * (not at), note) for at, note in enumerate(notes)]
    if changed := [f"{code(rule)} to {severity}" for rule, severity in result.study.audit.severity.items()]:
        items.append(("Severities", f"The study file sets {joined(changed)}."))
    if passed := sorted(audit.checked - rules.keys()):
        items.append(("Passed", f"{', '.join(passed)}."))
    for at, reason in enumerate(dict.fromkeys(audit.skipped.values())):
        skipped = sorted(rule for rule, why in audit.skipped.items() if why == reason)
        items.append(("Not checked" * (not at), f"{', '.join(skipped)}: {reason}."))
    yield Points(items)


def _provenance(manifest: Manifest) -> Points:
    files = [manifest["study"], *manifest["data"]]
    hashes = [f"{each['file'] or 'a table in memory'} {code(each['sha256'])}" for each in files]
    hashes[MOST_FILES:] = [f"{len(files) - MOST_FILES:,} more are in `manifest.json`."] * (len(files) > MOST_FILES)
    items = [("Software", ", ".join(f"{name} {number}" for name, number in manifest["versions"].items()))]
    items += [("Seeds", ", ".join(f"{x}: {seed}" for x, seed in manifest["seed"].items()))] * bool(manifest["seed"])
    return Points(items + [("SHA-256" * (not at), text) for at, text in enumerate(hashes)])
