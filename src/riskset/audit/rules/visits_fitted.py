"""Rules that only the fit of a study of scheduled visits can check."""

from riskset.audit.findings import Rule

LATENT_BOUNDARY = Rule(
    "latent-boundary",
    "warning",
    detects="The latent covariance is singular at the maximum: a variance is 0, or a correlation is 1 or -1.",
    bias="The data show fewer latent effects than the model has. Their errors, and what they leave open, are empty.",
    remedy="remove a term from `latent.effects`, or remove `covariance_by`",
    failing="latent: {effects: 1 + week + I(week^2)}",
    mended="latent: {effects: 1 + week}",
)
FLAT_LIKELIHOOD = Rule(
    "flat-likelihood",
    "warning",
    detects="The likelihood is flat in some direction at its maximum. What moves along it is left empty.",
    bias="Any value along that direction fits as well, so a printed one would be an accident of the search.",
    remedy="simplify the latent effects or the response, or fix `response.outcome` and sweep it",
    failing="timing: {index: week, visits: [0, 6]}\nlatent: {effects: 1 + week}",
    mended="timing: {index: week, visits: [0, 6]}\nlatent: {effects: 1}",
)
SEVERAL_MAXIMA = Rule(
    "several-maxima",
    "warning",
    detects="Starts from different signs of the response's latent and outcome coefficients end at different maxima.",
    bias="The highest is kept, but only the assumed distributions choose it, and its intervals ignore the others.",
    remedy="fix `response.outcome` and sweep it, or set `response.latent: false`",
    failing="response: {formula: arm, outcome: estimate}",
    mended="response: {formula: arm, outcome: [-0.5, 0, 0.5]}",
)
UNSETTLED_QUADRATURE = Rule(
    "unsettled-quadrature",
    "warning",
    detects="The estimates still moved by over 0.02 standard errors between the two finest quadrature rules.",
    bias="The estimates carry an error of integration, which their intervals leave out.",
    remedy="use fewer latent effects, or a `response.outcome` nearer to 0",
    failing="family: binomial\nlatent: {effects: 1 + week + I(week^2) + I(week^3)}",
    mended="family: binomial\nlatent: {effects: 1 + week}",
)
POOR_OVERLAP = Rule(
    "poor-overlap",
    "warning",
    detects="For over 2% of subjects, `treatment.model` gives some arm less than a twentieth of its overall share.",
    bias="Their means under that arm are extrapolated from subjects who are unlike them.",
    remedy="restrict the study with `eligibility.entry` to those who could have had any arm",
    failing="treatment: {column: arm, model: age}  # nobody over 80 has surgery",
    mended="treatment: {column: arm, model: age}\neligibility: {entry: {operable: age <= 80}}",
)

LIKELIHOOD_RULES = [LATENT_BOUNDARY, FLAT_LIKELIHOOD, SEVERAL_MAXIMA, UNSETTLED_QUADRATURE]
