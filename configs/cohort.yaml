# Simulated, so the truth is known: by month 11 the risk is 0.500 if never treated and 0.298 if always, and the odds
# ratio is 0.497. Sicker patients get treated, so without the weights treatment seems to harm.
title: A simulated cohort with time-varying confounding
design: person_periods
data: {path: ../sample_data/cohort.csv, subject: id}
timing:
  index: month
  baseline: [old]
  order: [severity, treated, dropout, died]
variables:
  before: lag(treated, fill=0)
  opening: month == 0
treatment:
  column: treated
  model: opening + before + severity + old
  numerator: opening + before + old
censoring:
  dropout: {model: severity, numerator: 1}
outcome: {event: died}
regimes:
  never: 0
  always: 1
analyses:
  msm:
    method: pooled_logistic
    hazard: treated + old + month
audit:
  severity: {current-treatment-only: note}   # in this simulation only the current treatment matters
