"""Findings, problems and results for a terminal. Users' text is never markup, and holds no control characters."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from riskset.audit.findings import Audit, Finding
from riskset.designs.result import Result
from riskset.errors import Location, Problem
from riskset.language.values import show
from riskset.report.formats import SHOWN_OFFENDERS, counted, printable, rows_of
from riskset.report.summaries import sections_of
from riskset.report.summaries.cells import Section, spread
from riskset.results import Table

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_SHOWN_PERIODS = 12
_ANSWER_SECTIONS = 2


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def print_problems(console: Console, problems: Iterable[Problem], study: Path | None = None) -> None:
    """`study` names the file where a problem has no place of its own."""
    for problem in problems:
        message = f"{study}: {problem.message}" if study and not problem.location else problem.message
        heading = Text.assemble(("error", _STYLES["error"]), plain(f": {message}", "bold"))
        _print_lines(console, [heading, *_excerpt(problem.location, "", _STYLES["error"]), *_help(problem.remedy)])


def print_audit(console: Console, audit: Audit, show_rows: bool = False) -> None:
    for finding in sorted(audit.findings, key=lambda each: list(_STYLES).index(each.severity)):
        _print_lines(console, _finding(finding))
    if show_rows and audit.offenders.height:
        rows = audit.offenders.group_by("rule", maintain_order=True).head(SHOWN_OFFENDERS)
        print_table(console, Table("offenders", f"Offending rows, up to {SHOWN_OFFENDERS} for each rule", rows))
    console.print(plain(verdict(audit), "bold"))


def print_study(console: Console, heading: Path | None, audit: Audit, show_rows: bool, quiet: bool) -> None:
    """The findings come last, where a terminal leaves them in sight."""
    if heading:
        _print_lines(console, [plain(f"== {heading}", "bold")])
    if not quiet:
        _print_evidence(console, audit)
    print_audit(console, audit, show_rows)
    if heading:
        console.print()


def _print_evidence(console: Console, audit: Audit) -> None:
    """The audit's tables, the long ones in part, and the rules that it skipped."""
    for table in audit.tables:
        if table.name != "attrition" or "reconciliation" not in (each.name for each in audit.tables):
            print_table(console, _shortened(table))
    reasons = {
        reason: [name for name in sorted(audit.skipped) if audit.skipped[name] == reason]
        for reason in audit.skipped.values()
    }
    if reasons:
        _print_lines(console, (plain(f"skipped ({why}): {', '.join(names)}", "dim") for why, names in reasons.items()))


def _shortened(table: Table) -> Table:
    frame, most = table.frame, _SHOWN_PERIODS if "time" in table.frame else 60
    shown = {0, 1, *spread(range(frame.height), most - 2)} if frame.height > most else set(range(frame.height))
    if "sudden_drop" in frame:
        drops = frame["sudden_drop"].is_not_null().arg_true()[:most].to_list()
        shown, frame = shown | {*drops, *(at - 1 for at in drops)}, frame if drops else frame.drop("sudden_drop")
    note = f" {len(shown)} of {frame.height:,} rows are shown; --out writes them all." * (len(shown) < frame.height)
    return replace(table, frame=frame[sorted(shown)], note=(table.note + note).strip())


def verdict(audit: Audit) -> str:
    counts = {severity: sum(each.severity == severity for each in audit.findings) for severity in _STYLES}
    found = ", ".join(counted(size, severity) for severity, size in counts.items() if size) or "nothing found"
    skipped = f", {len(audit.skipped)} skipped" if audit.skipped else ""
    return f"Audit: {found}; {counted(len(audit.checked), 'rule')} checked{skipped}."


def print_result(console: Console, result: Result, show_rows: bool = False) -> None:
    from riskset.report.plot import plot_lines

    if result.study.title:
        console.print(plain(result.study.title, "bold"), "", sep="\n")
    sections = sections_of(result)
    for section in sections[:_ANSWER_SECTIONS]:
        print_section(console, section)
    if lines := plot_lines(result, console.width):
        _print_lines(console, map(plain, lines))
    for section in sections[_ANSWER_SECTIONS:]:
        print_section(console, section)
    if result.notes:
        _print_lines(console, (Text.assemble(("note", _STYLES["note"]), plain(f": {note}")) for note in result.notes))
    print_audit(console, result.audit, show_rows)


def print_table(console: Console, table: Table) -> None:
    rows = [[_cell(name, cell) for name, cell in row.items()] for row in table.frame.rows(named=True)]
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


def _cell(column: str, cell: object) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        return f"{cell:.{15 if column == 'time' else 4 if abs(cell) < 100 else 7}g}"
    return "" if cell is None else show(cell)


def _print_lines(console: Console, lines: Iterable[RenderableType]) -> None:
    # The terminal wraps long lines itself, so that a log can be searched for a whole message.
    console.print(*lines, "", sep="\n", soft_wrap=True)


def _finding(finding: Finding) -> Iterator[Text]:
    style = _STYLES[finding.severity]
    yield Text.assemble((f"{finding.severity}[{finding.rule}]", style), plain(f": {finding.message}", "bold"))
    yield from _excerpt(finding.location, finding.label, style)
    if finding.rows:
        yield plain(f"   = {rows_of(finding)}")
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
