"""`riskset audit`."""

from collections.abc import Callable
from typing import Annotated

import typer

from riskset_cli.console import running, stdout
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


def audit(
    study: StudyFile,
    data: Data = None,
    out: Out = None,
    spec_only: Annotated[bool, typer.Option("--spec-only", help="Check the study file alone.")] = False,
    fail_on: FailOn = Threshold.error,
    show_rows: ShowRows = False,
    no_report: NoReport = False,
    jobs: Jobs = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Check a study's timing, then its data."""
    with running(jobs, quiet):
        import riskset
        from riskset.report.terminal import print_audit

        found = riskset.audit(
            study,
            data,
            spec_only=spec_only,
            out=out,
            fail_on=fail_on.severity,
            report=not no_report,
            jobs=jobs,
            memory=memory,
            scheduler=scheduler,
        )
        failed = bool(found.at_least(fail_on.severity))
        if failed or not quiet:
            print_audit(stdout(), found, show_rows)
        raise typer.Exit(int(failed))


COMMANDS: list[Callable[..., None]] = [audit]
