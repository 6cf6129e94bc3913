"""Findings, problems and results for a terminal. Users' text is never markup, and holds no control characters."""

import re
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from riskset.audit.findings import Audit, Finding
from riskset.designs.result import Result
from riskset.errors import Location, Problem
from riskset.language.values import show
from riskset.report.summaries import sections_of
from riskset.report.summaries.cells import Section
from riskset.results import Table

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SHOWN_OFFENDERS = 20


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", str(text).replace("\t", " ")), style)


def print_problems(console: Console, problems: Iterable[Problem]) -> None:
    for problem in problems:
        heading = Text.assemble(("error", _STYLES["error"]), plain(f": {problem.message}", "bold"))
        _print_lines(console, [heading, *_excerpt(problem.location, "", _STYLES["error"]), *_help(problem.remedy)])


def print_audit(console: Console, audit: Audit, show_rows: bool = False) -> None:
    for finding in sorted(audit.findings, key=lambda each: list(_STYLES).index(each.severity)):
        _print_lines(console, _finding(finding))
    if show_rows and audit.offenders.height:
        rows = audit.offenders.group_by("rule", maintain_order=True).head(_SHOWN_OFFENDERS)
        print_table(console, Table("offenders", f"Offending rows, up to {_SHOWN_OFFENDERS} for each rule", rows))
    console.print(plain(verdict(audit), "bold"))


def verdict(audit: Audit) -> str:
    counts = {severity: sum(each.severity == severity for each in audit.findings) for severity in _STYLES}
    found = ", ".join(_counted(size, severity) for severity, size in counts.items() if size) or "nothing found"
    skipped = f", {len(audit.skipped)} skipped" if audit.skipped else ""
    return f"Audit: {found}; {_counted(len(audit.checked), 'rule')} checked{skipped}."


def print_result(console: Console, result: Result, show_rows: bool = False) -> None:
    if result.study.title:
        console.print(plain(result.study.title, "bold"), "", sep="\n")
    for section in sections_of(result):
        print_section(console, section)
    if result.notes:
        _print_lines(console, (Text.assemble(("note", _STYLES["note"]), plain(f": {note}")) for note in result.notes))
    print_audit(console, result.audit, show_rows)


def print_table(console: Console, table: Table) -> None:
    rows = [
        ["" if cell is None else f"{cell:.4g}" if _is_fraction(cell) else show(cell) for cell in row]
        for row in table.frame.rows()
    ]
    labels = next((at for at, kind in enumerate(table.frame.dtypes) if kind.is_numeric()), table.frame.width)
    print_section(console, Section(table.title, table.frame.columns, rows, table.note, labels))


def print_section(console: Console, section: Section) -> None:
    console.print(plain(section.title, "bold"))
    if section.rows:
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, show_header=any(section.header), padding=(0, 0, 0, 1))
        for at, name in enumerate(section.header):
            grid.add_column(plain(name), justify="left" if at < section.labels else "right", overflow="fold")
        for row in section.rows:
            grid.add_row(*map(plain, row))
        console.print(grid)
    if section.note:
        console.print(plain(section.note, "dim"))
    console.print()


def _is_fraction(cell: object) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _counted(size: int, noun: str) -> str:
    return f"{size:,} {noun}{'' if size == 1 else 's'}"


def _print_lines(console: Console, lines: Iterable[RenderableType]) -> None:
    # The terminal wraps long lines itself, so that a log can be searched for a whole message.
    console.print(*lines, "", sep="\n", soft_wrap=True)


def _finding(finding: Finding) -> Iterator[Text]:
    style = _STYLES[finding.severity]
    yield Text.assemble((f"{finding.severity}[{finding.rule}]", style), plain(f": {finding.message}", "bold"))
    yield from _excerpt(finding.location, finding.label, style)
    if finding.rows:
        shown = ", ".join(map(str, finding.source_rows)) + ", ..." * (finding.rows > len(finding.source_rows))
        where = f": source row{'s' * (len(finding.source_rows) > 1)} {shown}" if finding.source_rows else ""
        yield plain(f"   = {_counted(finding.rows, 'row')} of {_counted(finding.subjects, 'subject')}{where}")
    yield from _help(finding.remedy)


def _excerpt(place: Location | None, label: str, style: str) -> Iterator[Text]:
    if place is None:
        return
    skipped = place.column - 30 if place.column > 60 else 0
    source, indent = place.source.rstrip()[skipped : skipped + 120], place.column - 1 - skipped
    gutter = " " * max(len(str(place.line)), 2)
    yield Text.assemble((f"{gutter}--> ", "blue"), plain(place))
    yield Text.assemble((f"{place.line:>2} | ", "blue"), plain(source))
    marks = "^" * max(min(place.length, len(source) - indent), 1)
    yield Text.assemble((f"{gutter} | ", "blue"), " " * indent, plain(f"{marks} {label}".rstrip(), style))


def _help(remedy: str) -> Iterator[Text]:
    if remedy:
        yield Text.assemble(("   = help: ", "bold"), plain(remedy))
