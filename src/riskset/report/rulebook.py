"""The rules in words, for `riskset explain` and the manual. `python -m riskset.report.rulebook` prints the page."""

from collections.abc import Iterator
from textwrap import dedent, fill, indent

from riskset.audit.findings import Rule
from riskset.audit.registry import all_rules
from riskset.errors import InputError, suggest

EXAMPLE_STUDY = """\
design: person_periods
data: {path: cohort.csv, subject: id}
timing: {index: month, baseline: [age], order: [cd4, haart, dropout, died]}
treatment: {column: haart, model: cd4}
censoring: {dropout: {}}
outcome: {event: died}
"""

_INTRODUCTION = f"""\
# Rules

`riskset explain RULE` prints any entry of this page. To change the page, edit the rule in `src/riskset/audit/rules`
and run `python -m riskset.report.rulebook > docs/rules.md`. [The audit](audit.md) says how findings are counted.

A study sets a severity with `audit: {{severity: {{RULE: warning}}}}`. A rule marked "always" cannot be lowered.

An example shows the keys and columns that matter. Those of person-period data are changes to this study:

```yaml
{EXAMPLE_STUDY}```
"""


def rule_named(name: str) -> Rule:
    if name not in all_rules():
        raise InputError.of(f"there is no rule `{name}`", suggest(name, all_rules()))
    return all_rules()[name]


def index() -> str:
    width = max(map(len, all_rules()))
    return "\n".join(f"{rule.name:{width}}  {rule.severity:7}  {rule.detects}" for rule in all_rules().values())


def explanation(rule: Rule) -> str:
    paragraphs = [f"{rule.name} ({_severity(rule)})", *(fill(text, 100) for text in _prose(rule))]
    return "\n\n".join([*paragraphs, *(f"{label}:\n\n{indent(text, '    ')}" for label, text in _examples(rule))])


def manual() -> str:
    rules = all_rules().values()
    rows = (f"| [`{rule.name}`](#{rule.name}) | {_severity(rule)} | {rule.detects} |" for rule in rules)
    blocks = [_INTRODUCTION.rstrip(), "\n".join(["| rule | severity | found when |", "| --- | --- | --- |", *rows])]
    for rule in rules:
        blocks += [f"## {rule.name}", *(fill(text, 120, break_on_hyphens=False) for text in _prose(rule))]
        blocks += [f"{label}:\n\n```text\n{text}\n```" for label, text in _examples(rule)]
    return "\n\n".join(blocks) + "\n"


def _severity(rule: Rule) -> str:
    return rule.severity + ", always" * rule.fixed


def _prose(rule: Rule) -> list[str]:
    return [rule.detects, f"Why it matters: {rule.bias}", f"To mend it: {rule.remedy}."]


def _examples(rule: Rule) -> Iterator[tuple[str, str]]:
    for label, text in (("Failing", rule.failing), ("Mended", rule.mended)):
        if text:
            yield label, dedent(text).strip()


if __name__ == "__main__":
    print(manual(), end="")
