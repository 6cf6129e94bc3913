title: "Beat the Blues: computerised therapy for depression, with half lost by month 8"
design: visits
data:
  path: ../sample_data/blues.csv
  subject: id
timing:
  index: month
  visits: [0, 2, 3, 5, 8]
  baseline: [arm, antidepressants, episode]
treatment:
  column: arm
  levels: [usual, therapy]
  model: antidepressants + episode
outcome: {value: bdi}
analyses:
  # Patients whose scores run high throughout may be the ones who leave.
  shared:
    method: shared_parameter
    outcome: arm * sqrt(month) + antidepressants + episode
    latent: {effects: 1}
    response: {formula: arm + factor(month), pattern: dropout, latent: true}
  # What if, in the therapy arm, it is a bad month that makes them leave?
  tipping:
    method: shared_parameter
    outcome: arm * sqrt(month) + antidepressants + episode
    latent: {effects: 1}
    response:
      formula: arm + factor(month)
      latent: false
      outcome: {therapy: [0, -0.05, -0.1, -0.15, -0.2]}
  # Dropouts follow a curve of their own.
  mixture:
    method: pattern_mixture
    outcome: (arm + dropped) * sqrt(month) + antidepressants + episode
    latent: {effects: 1}
