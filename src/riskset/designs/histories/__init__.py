"""`design: event_history`."""

from riskset.designs.histories.prepare import HistoryDesign

DESIGN = HistoryDesign
