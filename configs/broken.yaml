# This study and its data are wrong on purpose: `riskset audit configs/broken.yaml` finds each fault.
title: Starting antiretroviral therapy, with mistakes
design: person_periods
data: {path: ../sample_data/broken.csv, subject: id}
timing:
  index: month
  start: 0
  end: 5
  baseline: [sex, age]
  order: [cd4, haart, viral_load, dropout, died]
  measured_at: {cd4: cd4_date, haart: visit_date}
variables:
  treated_before: lag(haart, fill=0)
  suppressed: viral_load < 200
eligibility:
  decision: treated_before == 0
  otherwise: 1
treatment:
  column: haart
  model: sex + age + cd4 + suppressed
censoring:
  dropout: {model: haart + cd4}
outcome: {event: died}
regimes:
  never: 0
  deferred: [0, 0, 1, 1, 1]
analyses:
  ipw: {method: ipw}
