# Patients had to survive the wait to get a heart. Count that wait as time with a transplant, and a transplant seems to
# cut the hazard of death by three quarters. Here each day counts under the treatment of that day.
title: Stanford heart transplant programme, first year
design: person_periods
data: {path: ../sample_data/heart.csv, subject: id}
timing:
  index: day
  baseline: [age, year, surgery]
  order: [transplant, died, study_ended]
eligibility:
  decision: lag(transplant, fill=0) == 0   # only those still waiting can get a heart
  otherwise: 1
treatment:
  column: transplant
  model: age + year + surgery + log(day + 1)
  numerator: age + log(day + 1)
censoring:
  study_ended: {}                          # the calendar ended follow-up, so no weight is needed
outcome: {event: died}
regimes:
  never: 0
  at_once: 1
analyses:
  msm:
    method: pooled_logistic
    hazard: transplant + age + log(day + 1)
    times: [29, 89, 179]
audit:
  severity: {sparse-decisions: note}       # on most days no heart was available
