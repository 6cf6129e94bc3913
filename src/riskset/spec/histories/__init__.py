"""`design: event_history`."""

from riskset.spec.histories.study import HistoryStudy

STUDY = HistoryStudy
