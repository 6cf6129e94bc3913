"""`riskset audit`, and the commands that go with it: `trace`, `explain`, `inputs` and `schema`."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskset_cli.console import running, stderr, stdout
from riskset_cli.options import (
    Data,
    FailOn,
    Jobs,
    Memory,
    NoReport,
    Out,
    Quiet,
    Scheduler,
    ShowRows,
    StudyFile,
    Threshold,
)

if TYPE_CHECKING:
    from riskset.report.formats import Verdict


class Format(StrEnum):
    text = "text"
    json = "json"
    junit = "junit"
    github = "github"
    sarif = "sarif"


def audit(
    studies: Annotated[list[Path], typer.Argument(metavar="STUDY...", help="The study files.", show_default=False)],
    data: Data = None,
    out: Out = None,
    spec_only: Annotated[bool, typer.Option("--spec-only", help="Check the study file alone.")] = False,
    form: Annotated[Format, typer.Option("--format", help="How to print the findings.")] = Format.text,
    fail_on: FailOn = Threshold.error,
    show_rows: ShowRows = False,
    no_report: NoReport = False,
    jobs: Jobs = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Check each study's timing, then its data.

    With several studies, --out gets a folder for each, and the exit code is the worst.
    """
    with running(jobs, quiet):
        import riskset
        from riskset.report import terminal
        from riskset.report.formats import Verdict

        studies, verdicts, code = list(dict.fromkeys(studies)), [], 0
        for study, folder in zip(studies, _folders(studies, out), strict=True):
            try:
                found = riskset.audit(
                    study,
                    data,
                    spec_only=spec_only,
                    out=folder,
                    fail_on=fail_on.severity,
                    report=not no_report,
                    jobs=jobs,
                    memory=memory,
                    scheduler=scheduler,
                )
            except riskset.RisksetError as error:
                terminal.print_problems(stderr(), error.problems, study if len(studies) > 1 else None)
                verdicts.append(Verdict(str(study), problems=error.problems))
                code = max(code, error.exit_code)
                continue
            verdicts.append(Verdict(str(study), found, (), ("error", fail_on.severity), show_rows))
            failed = bool(found.at_least(fail_on.severity))
            code = max(code, int(failed))
            if form is Format.text and (failed or not quiet):
                terminal.print_study(stdout(), study if len(studies) > 1 else None, found, show_rows, quiet)
        if form is not Format.text and (text := _rendered(form, verdicts)):
            typer.echo(text)
        raise typer.Exit(code)


def _folders(studies: Sequence[Path], out: Path | None) -> list[Path | None]:
    """Each study's own: named for its file or, where files share a name, for its path."""
    if out is None or len(studies) == 1:
        return [out] * len(studies)
    stems, paths = Counter(study.stem.casefold() for study in studies), [study.absolute() for study in studies]
    root = os.path.commonpath([path.resolve().parent for path in paths])
    return [out / (x.stem if stems[x.stem.casefold()] == 1 else x.resolve().relative_to(root)) for x in paths]


def _rendered(form: Format, verdicts: "Sequence[Verdict]") -> str:
    from riskset.report import formats, junit, sarif

    renderers = {"json": formats.as_json, "github": formats.as_github, "junit": junit.as_junit, "sarif": sarif.as_sarif}
    return renderers[form](verdicts)


def trace(
    study: StudyFile,
    subject: Annotated[str, typer.Option(metavar="ID", help="The subject's id, as the data spell it.")],
    data: Data = None,
    jobs: Jobs = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> None:
    """Show one subject, period by period. This prints patient data.

    \b
    Example:
      riskset trace study.yaml --subject 1042
    """
    with running(jobs):
        import riskset
        from riskset.report.terminal import print_table

        for table in riskset.trace(study, subject, data, jobs=jobs, memory=memory, scheduler=scheduler):
            print_table(stdout(), table)


def explain(rule: Annotated[str | None, typer.Argument(help="Without one, every rule is listed.")] = None) -> None:
    """Say what a rule detects, why it matters, and how to mend it."""
    with running():
        from riskset.report import rulebook

        typer.echo(rulebook.explanation(rulebook.rule_named(rule)) if rule else rulebook.index())


def inputs(
    study: StudyFile,
    data: Data = None,
    escape: Annotated[bool, typer.Option("--escape", help="Escape spaces and signs as a Makefile needs.")] = False,
) -> None:
    """List the data files that a study reads, for a Makefile."""
    with running():
        import riskset

        for path in riskset.inputs(study, data):
            # Make compares names as text, so `configs/../data` must become `data`, unless a link is in the way.
            short = Path(os.path.normpath(path))
            name = str(short if short.resolve() == path.resolve() else path)
            typer.echo(re.sub(r"[ :*?\[\]]", r"\\\g<0>", name) if escape else name)


def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    with running():
        from riskset.spec.schema import study_schema

        typer.echo(json.dumps(study_schema(), indent=2))
