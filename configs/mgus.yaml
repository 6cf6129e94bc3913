title: Progression and death after a diagnosis of MGUS, by age
design: event_history

data:
  path: ../sample_data/mgus.csv
  subject: id

# Time is age in years, so each patient enters late, at diagnosis.
timing:
  start: age_at_diagnosis + month_from / 12
  stop: age_at_diagnosis + month_to / 12
  baseline: [sex, mspike, age_at_diagnosis]

states:
  from: state
  to: next_state
  transitions:
    mgus: [malignancy, dead]
    malignancy: [dead]

analyses:
  cox:
    method: intensities
    baseline: cox
    formula:
      mgus->malignancy: sex + mspike
      mgus->dead: sex
      malignancy->dead: sex
    predict: {state: mgus, time: 65, times: [75, 85], at: {sex: female, mspike: 1.5}}
  occupancy:
    method: aalen_johansen
    from_time: 65
    from_state: mgus
    times: [75, 85]
