"""`design: person_periods`."""

from riskset.spec.periods.study import PeriodStudy

STUDY = PeriodStudy
