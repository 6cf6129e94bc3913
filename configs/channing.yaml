title: Mortality by age in the Channing House retirement community
design: event_history

data:
  path: ../sample_data/channing.csv
  subject: id

# Time is age in years. A resident is at risk only from the age of moving in.
timing:
  start: entry_months / 12
  stop: exit_months / 12
  baseline: [sex]

states:
  initial: alive
  to: died
  censored: [0]
  labels: {1: dead}
  transitions: {alive: [dead]}

analyses:
  survival:
    method: aalen_johansen
    by: sex
    from_time: 68
    from_state: alive
    times: [80, 90]
  gompertz:
    method: intensities
    baseline: gompertz
    formula: sex
    predict: {state: alive, time: 68, times: [80, 90], at: {sex: female}}
