# Simulated. The true risks by quarter 9 are 0.255, 0.173 and 0.124, in the order of the regimes.
title: When to start therapy
design: person_periods
data: {path: ../sample_data/when_to_start.csv, subject: id}
timing:
  index: quarter
  baseline: [age]
  order: [cd4, therapy, aids, lost]
eligibility:
  decision: lag(therapy, fill=0) == 0      # therapy never stops
  otherwise: 1
treatment: {column: therapy, model: cd4}
censoring:
  lost: {model: cd4}
outcome: {event: aids}
regimes:                                   # start within three quarters of the first count below the threshold
  below_300: {start_when: cd4 < 300, grace: 2}
  below_400: {start_when: cd4 < 400, grace: 2}
  below_500: {start_when: cd4 < 500, grace: 2}
analyses:
  cloned:
    method: pooled_logistic
    clone: true
    hazard: regime * (quarter + I(quarter^2)) + age
  ipw: {method: ipw}
