"""The files of a run."""

import json
from concurrent.futures import Future

import polars as pl

from riskset.audit.findings import Audit
from riskset.designs.result import Result
from riskset.report.folder import PRIVATE, Folder
from riskset.report.formats import audit_record
from riskset.report.manifest import Manifest
from riskset.report.rows import write_rows
from riskset.spec.study import Study

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def write_audit(folder: Folder, study: Study, audit: Audit) -> None:
    folder.write("audit.json", json.dumps(audit_record(study, audit), indent=2) + "\n")
    write_csv(folder, f"{PRIVATE}/findings.csv", audit.offenders)


def write_results(folder: Folder, result: Result, manifest: Future[Manifest], report: bool, passed: bool) -> None:
    """Everything but the audit's own files. The manifest comes last, and only if the run passed."""
    if result.built:
        write_rows(folder, result.built)
        write_csv(folder, "estimates.csv", result.estimates)
    for table in result.tables.values():
        write_csv(folder, f"tables/{table.name}.csv", table.frame)
    if report:
        from riskset.report.page import page_files

        for name, text in page_files(result, manifest.result(), passed).items():
            folder.write(name, text)
    if passed:
        folder.write("manifest.json", json.dumps(manifest.result(), indent=2) + "\n")


def write_csv(folder: Folder, name: str, frame: pl.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Plain numbers need none."""

    def inert(text: pl.Expr) -> pl.Expr:
        active = text.str.contains(_FORMULA) & text.cast(pl.Float64, strict=False).is_null()
        return pl.when(active).then("'" + text).otherwise(text)

    headers = pl.select(inert(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    cells = [
        inert(pl.lit(x.cast(pl.String))) if x.dtype in (pl.String, pl.Categorical, pl.Enum) else _whole_times(x)
        for x in frame
    ]
    with folder.creating(name) as (path,):
        pl.select(cell.alias(header) for cell, header in zip(cells, headers, strict=True)).write_csv(path)


def _whole_times(values: pl.Series) -> pl.Expr:
    return pl.lit(values.cast(pl.String).str.strip_suffix(".0") if values.name == "time" else values)
