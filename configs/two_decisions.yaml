# Simulated, one row per patient. The true means are 150.0 (never), 142.0 (late), 135.6 (always) and 143.9 (if_high).
title: Blood pressure after two treatment decisions
design: person_periods
data:
  path: ../sample_data/two_decisions.csv
  subject: id
  wide:                                    # positions are periods 0 and 1, whatever the columns are called
    pressure: [pressure_1, pressure_2]
    drug: [drug_1, drug_2]
    final: [null, final_pressure]
timing:
  index: visit
  baseline: [age]
  order: [pressure, drug, final]
treatment:
  column: drug
  model: pressure + lag(drug, fill=0)
outcome: {value: final}
regimes:
  never: 0
  late: [0, 1]
  always: 1
  if_high: 1 if pressure >= 150 else 0
analyses:
  tmle: {method: tmle, formula: drug + pressure + age}
  ipw: {method: ipw}
  g_formula:
    method: sequential_regression
    formula: drug + pressure + age
    bootstrap: {replicates: 200, seed: 1}
