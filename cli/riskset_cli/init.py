"""`riskset init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riskset_cli.console import running, stdout


def init(
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="The data file.", show_default=False)] = None,
    example: Annotated[str | None, Option(metavar="NAME", help="Copy this shipped example and its data.")] = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="The draft's file (study.yaml), or the example's folder (.).")
    ] = None,
    design: Annotated[str | None, Option(metavar="NAME", help="person_periods, event_history or visits.")] = None,
    subject: Annotated[str | None, Option(metavar="COLUMN", help="The column that identifies a subject.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The encoding of a text file.")] = None,
) -> None:
    """Draft a study file from a data file, or copy an example. Nothing is overwritten.

    \b
    Examples:
      riskset init cohort.csv
      riskset init trial.xlsx --design visits
      riskset init --example heart --out heart
    """
    with running():
        from riskset.drafts.files import write_draft, write_example
        from riskset.errors import InputError
        from riskset.report.terminal import plain

        if data and not example:
            target = out or Path("study.yaml")
            write_draft(data, target, design, subject=subject, sheet=sheet, encoding=encoding)
            done = f"Wrote {target}. Complete the lines marked FILL IN, then run: riskset audit {target}"
        elif example and not (data or design or subject or sheet or encoding):
            files = write_example(example, out or Path())
            done = f"Wrote {', '.join(map(str, files))}. Now run: riskset fit {files[0]} --out results"
        else:
            raise InputError.of("init takes a data file, or --example NAME", "give one; an example takes only --out")
        stdout().print(plain(done), soft_wrap=True)
