"""`riskset build` and `riskset fit`."""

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


def build(
    study: StudyFile,
    data: Data = None,
    out: Out = None,
    fail_on: FailOn = Threshold.error,
    show_rows: ShowRows = False,
    jobs: Jobs = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Audit, then write the risk sets as Parquet, fitting nothing.

    \b
    Example:
      riskset build study.yaml --out risk_sets
    """
    with running(jobs, quiet, show_rows):
        import riskset
        from riskset.report.terminal import print_result

        result = riskset.build(
            study, data, out=out, fail_on=fail_on.severity, jobs=jobs, memory=memory, scheduler=scheduler
        )
        if not quiet:
            print_result(stdout(), result, show_rows)


def fit(
    study: StudyFile,
    data: Data = None,
    out: Out = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Fit this analysis alone; repeat for more.")
    ] = None,
    fail_on: FailOn = Threshold.error,
    show_rows: ShowRows = False,
    no_report: NoReport = False,
    jobs: Jobs = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Audit, build the risk sets, fit every model and report.

    \b
    Examples:
      riskset fit study.yaml
      riskset fit study.yaml --out results        # also the files and report.html
      riskset fit study.yaml --only tmle --data big.parquet --memory 4GB
    """
    with running(jobs, quiet, show_rows):
        import riskset
        from riskset.report.terminal import print_result

        report = bool(out) and not no_report
        result = riskset.fit(
            study,
            data,
            only=only or (),
            out=out,
            fail_on=fail_on.severity,
            report=report,
            jobs=jobs,
            memory=memory,
            scheduler=scheduler,
        )
        if not quiet:
            print_result(stdout(), result, show_rows)
