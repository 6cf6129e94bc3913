"""The library's public face: `load`, `audit`, `build`, `fit` and `trace`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from threadpoolctl import threadpool_limits

from riskset import progress
from riskset.audit.findings import Audit, AuditError
from riskset.audit.registry import severity_problems
from riskset.audit.rules.fitted import audit_clusters
from riskset.data.runners import runner_for
from riskset.data.source import input_files, read_parts, resolve
from riskset.designs import design_of
from riskset.designs.result import Result
from riskset.designs.stages import Built
from riskset.errors import FitError, InputError, suggest
from riskset.estimators.bootstrap import Bootstrap
from riskset.estimators.output import Output
from riskset.report.folder import Folder
from riskset.report.journal import Journal
from riskset.report.manifest import Manifest, begin_manifest
from riskset.report.outputs import write_audit, write_results
from riskset.results import Table
from riskset.spec.load import read_study
from riskset.spec.study import Study

StudyLike = Study | str | PathLike[str]
Out = str | PathLike[str] | None
FailOn = Literal["error", "warning"]


class Resources(TypedDict, total=False):
    jobs: int | None
    """How many threads work on parts. The default is one per core."""
    memory: str | int | None
    """A cap on peak memory, such as "4GB". Data beyond it are spilled to disk."""
    scheduler: str | None
    """The address of a Dask scheduler, whose workers keep and work on the parts."""


def load(path: str | PathLike[str]) -> Study:
    """Read and validate a study file. Raises InputError with every problem that it has."""
    return read_study(Path(path), also=severity_problems)


def audit(
    study: StudyLike,
    data: object = None,
    *,
    spec_only: bool = False,
    out: Out = None,
    fail_on: FailOn = "error",
    report: bool = True,
    **resources: Unpack[Resources],
) -> Audit:
    """Check a study's timing, and then its data. Findings are returned, not raised.

    `data` takes the place of `data.path`: a path, a polars frame or an Arrow table.
    """
    with _run("audit", study, data, out, resources) as run:
        found = design_of(run.study).audit_study() if spec_only else run.prepare(list(run.study.analyses))[0]
        run.finish(Result(run.study, Output(audit=found)), report, not found.at_least(fail_on))
        return found


def build(
    study: StudyLike, data: object = None, *, out: Out = None, fail_on: FailOn = "error", **resources: Unpack[Resources]
) -> Result:
    """Audit, then build the risk sets. Raises AuditError if the audit does not pass."""
    with _run("build", study, data, out, resources) as run:
        built, output = run.build(list(run.study.analyses), fail_on)
        return run.finish(Result(run.study, output, built.rows), report=False)


def fit(
    study: StudyLike,
    data: object = None,
    *,
    only: Sequence[str] = (),
    out: Out = None,
    fail_on: FailOn = "error",
    report: bool = True,
    **resources: Unpack[Resources],
) -> Result:
    """Audit, build, and fit every analysis, or those in `only`. Raises AuditError, or FitError if a model fails."""
    with _run("fit", study, data, out, resources) as run:
        names = _picked(run.study, [only] if isinstance(only, str) else only)
        result, journal = run.fit(names, fail_on, report)
        run.finish(result, report)
        if journal:
            journal.clear()
        return result


def trace(study: StudyLike, subject: object, data: object = None, **resources: Unpack[Resources]) -> list[Table]:
    """One subject's history, period by period. This is patient-level data."""
    with _run("trace", study, data, None, resources) as run:
        if tables := run.build([], "error")[0].trace(str(subject)):
            return tables
        remedy = "give the id as the data file spells it; those who fail an entry criterion are not in the cohort"
        raise InputError.of(f"the cohort has no subject `{subject}`", remedy)


def inputs(study: StudyLike, data: object = None) -> list[Path]:
    """The data files that a study reads."""
    study = study if isinstance(study, Study) else load(study)
    return input_files(study, resolve(study, data))


class _Run:
    """The steps that the commands share."""

    def __init__(self, command: str, study: Study, data: object, folder: Folder | None, resources: Resources) -> None:
        self.study, self.data, self.folder, self.resources = study, data, folder, resources
        self.command = command
        self._manifest: Future[Manifest] | None = None

    def prepare(self, names: Sequence[str]) -> tuple[Audit, Callable[[], Built]]:
        with progress.step("Reading the data"):
            source = resolve(self.study, self.data)
            parts = read_parts(self.study, source, runner_for(**self.resources))
        if self.folder:
            self._manifest = begin_manifest(self.command, self.study, source)
        with progress.step("Auditing"):
            return design_of(self.study).prepare(parts, names)

    def build(self, names: Sequence[str], fail_on: FailOn, report: bool = False) -> tuple[Built, Output]:
        found, finish = self.prepare(names)
        self.require(found, fail_on, report)
        try:
            built = finish()
        except FitError:
            self.record(found)
            raise
        return built, Output(audit=found) + built.describe()

    def fit(self, names: Sequence[str], fail_on: FailOn, report: bool) -> tuple[Result, Journal | None]:
        """The models' rows are freed when this returns, before the results are written."""
        study, (built, output) = self.study, self.build(names, fail_on, report)
        try:
            if study.data.cluster and built.sample.clusters == 1:
                message = "no error can be estimated from one cluster"
                raise FitError.of(message, "remove `cluster`, or choose smaller units", study.locate("data", "cluster"))
            fitted = built.fit(names, diagnose=report)
            journal = self.journal(names)
            found = Bootstrap(study, built.sample, fitted.refit, fitted.batch, journal).apply(names, fitted.output)
        except FitError:
            self.record(output.audit)
            raise
        output += fitted.conclude(found) + Output(audit=audit_clusters(study, built.sample.clusters))
        self.require(output.audit, fail_on, report)
        return Result(study, output, fitted.rows), journal

    @property
    def manifest(self) -> Future[Manifest]:
        return self._manifest or begin_manifest(self.command, self.study, None)

    def journal(self, names: Sequence[str]) -> Journal | None:
        if not self.folder or not any(self.study.analyses[name].bootstrap for name in names):
            return None
        return Journal(self.folder.path, [self.manifest.result(), names])

    def require(self, found: Audit, fail_on: FailOn, report: bool) -> None:
        """Stop at a finding. Only `fit` asks for a report, which then holds the findings."""
        if found.at_least(fail_on):
            if report:
                self.finish(Result(self.study, Output(audit=found)), report, passed=False)
            else:
                self.record(found)
            raise AuditError(found, fail_on)

    def record(self, found: Audit) -> None:
        if self.folder:
            write_audit(self.folder, self.study, found)

    def finish(self, result: Result, report: bool, passed: bool = True) -> Result:
        if self.folder:
            with progress.step("Writing the results"):
                self.record(result.audit)
                write_results(self.folder, result, self.manifest, report, passed)
        return result


@contextmanager
def _run(command: str, study: StudyLike, data: object, out: Out, resources: Resources) -> Iterator[_Run]:
    # The folder is cleared first, so that no failure leaves an earlier run's results looking like this one's.
    folder = None if out is None else Folder(Path(out))
    # Each part has a thread to itself, which the linear algebra library's own threads would fight with.
    with threadpool_limits(1, "blas"):
        yield _Run(command, study if isinstance(study, Study) else load(study), data, folder, resources)


def _picked(study: Study, only: Sequence[str]) -> list[str]:
    for name in only:
        if name not in study.analyses:
            raise InputError.of(f"the study has no analysis `{name}`", suggest(name, study.analyses))
    return [name for name in study.analyses if name in only or not only]
