"""The arguments and options that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


class Threshold(StrEnum):
    error = "error"
    warning = "warning"

    @property
    def severity(self) -> Literal["error", "warning"]:
        return "error" if self is Threshold.error else "warning"


StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study file.", show_default=False)]
Data = Annotated[Path | None, Option(metavar="PATH", help="Read this in place of the study's data.path.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Write the results to this folder.")]
FailOn = Annotated[Threshold, Option(help="The least severe finding that makes the exit code 1.")]
ShowRows = Annotated[bool, Option("--show-rows", help="Show the ids of offending rows, which are patient data.")]
NoReport = Annotated[bool, Option("--no-report", help="Skip report.html.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only what makes the command fail.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use. The default is one per core.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="Cap the peak memory, as in 4GB, and spill the rest.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
