title: Benchmark cohort, with a bootstrap
design: person_periods
data: {path: cohort.csv, subject: id}
timing:
  index: month
  baseline: [age, sex, diabetes, bmi, region]
  order: [[severity, admitted, lab], treated, dropout, died]
variables:
  before: lag(treated, fill=0)
  opening: month == 0
  months_treated: cumsum(treated)
treatment:
  column: treated
  model: before * severity + opening + admitted + lab + age + sex + diabetes + bmi + region + month + I(month^2)
  numerator: before + opening + age + sex + month + I(month^2)
censoring:
  dropout:
    model: treated + severity + admitted + lab + age + sex + diabetes + bmi + region + month + I(month^2)
    numerator: treated + age + sex + month + I(month^2)
outcome: {event: died}
regimes: {never: 0, always: 1}
analyses:
  msm:
    method: pooled_logistic
    hazard: treated + months_treated + age + sex + month + I(month^2)
    variance: robust
    bootstrap: {replicates: 200, seed: 1}
    times: [11, 35, 59]
