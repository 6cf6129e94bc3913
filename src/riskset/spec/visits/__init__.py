"""The study file of `design: visits`."""

from riskset.spec.visits.study import VisitStudy

STUDY = VisitStudy
