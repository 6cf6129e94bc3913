"""`design: visits`."""

from riskset.designs.visits.prepare import VisitDesign

DESIGN = VisitDesign
