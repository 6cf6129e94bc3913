"""Rules that compare the fitted treatment model with the decisions that it was fitted to."""

from riskset.audit.findings import Rule

POOR_CALIBRATION = Rule(
    "poor-calibration",
    "warning",
    detects="In some period, or range of fitted probability, the odds of treatment differ from the fitted odds by "
    "a factor of over 1.5, and by more than chance explains.",
    bias="The weights are wrong there, so some confounding remains.",
    remedy="let the model bend: add ns() or factor() of time, splines or interactions, or set `pooled: false`",
    failing="# Treatment is far commoner in the first month.\ntreatment: {model: cd4 + month}",
    mended="treatment: {model: cd4 + month + I(month == 0)}",
)
DEPENDENT_ASSIGNMENTS = Rule(
    "dependent-assignments",
    "warning",
    detects="Members of a cluster are treated alike more often than their fitted probabilities and chance explain.",
    bias="A product of single probabilities is then not the probability of the cluster's treatments. "
    "Clustered errors do not mend that.",
    remedy="add cluster_previous(), cluster_mean() or the cluster's own traits to the treatment model",
    failing="# Each clinic has its own habit.\ndata: {cluster: clinic}\ntreatment: {model: cd4}",
    mended="data: {cluster: clinic}\ntreatment: {model: 'cd4 + cluster_mean(haart, fill=0.5)'}",
)
