"""Audits as JUnit XML: a suite for each study, and a test case for each rule."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from riskset.report.formats import UNUSABLE, Verdict, printable, relative


def as_junit(verdicts: Sequence[Verdict]) -> str:
    root = Element("testsuites", name="riskset")
    root.extend(list(map(_suite, verdicts)))
    indent(_totalled(root))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}'


def _suite(verdict: Verdict) -> Element:
    name, audit = printable(relative(verdict.file)), verdict.audit
    suite = Element("testsuite", name=name)
    for rule in sorted({*audit.checked, *audit.skipped, *(finding.rule for finding in verdict.findings)}):
        case = SubElement(suite, "testcase", name=rule, classname=name)
        found = [finding for finding in verdict.findings if finding.rule == rule]
        text = "\n\n".join("\n".join([printable(x.location or name), *verdict.details(x)]) for x in found)
        if failed := [finding for finding in found if finding.severity in verdict.failing]:
            tag = "error" if rule == UNUSABLE else "failure"
            SubElement(case, tag, type=failed[0].severity, message=printable(failed[0].message)).text = text
            continue
        if rule in audit.skipped:
            SubElement(case, "skipped", message=audit.skipped[rule])
        if found:
            SubElement(case, "system-out").text = text
    suite.set("skipped", str(len(suite.findall(".//skipped"))))
    return _totalled(suite)


def _totalled(element: Element) -> Element:
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(total, str(len(element.findall(f".//{tag}"))))
    return element
