"""`design: person_periods`."""

from riskset.designs.periods.prepare import PeriodDesign

DESIGN = PeriodDesign
