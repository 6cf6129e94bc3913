"""Audit time indices, build risk sets and fit longitudinal models from one study file."""

from riskset.api import audit, build, fit, inputs, load, trace
from riskset.audit.findings import Audit, AuditError, Finding
from riskset.designs.result import Result
from riskset.errors import FitError, InputError, RisksetError
from riskset.results import Table
from riskset.spec.study import Study

__all__ = [
    "Audit",
    "AuditError",
    "Finding",
    "FitError",
    "InputError",
    "Result",
    "RisksetError",
    "Study",
    "Table",
    "audit",
    "build",
    "fit",
    "inputs",
    "load",
    "trace",
]
