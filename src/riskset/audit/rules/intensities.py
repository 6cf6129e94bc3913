"""Rules about the assumptions of an intensity model, which only a fit can check."""

from riskset.audit.findings import Rule

LEVEL = 0.005
"""How often each of these rules is to warn of a correct analysis. Its transitions share that chance."""
MIN_EVENTS = 10
"""A test is made if there are this many events for each of its degrees of freedom, and for one more."""

NO_EVENTS = Rule(
    "no-events",
    "warning",
    detects="A transition never happens under observation, or never within a piece. Its rate is 0, with no interval.",
    bias="Predictions take it to be impossible, and their intervals leave out the doubt about that.",
    remedy="check `states.labels` and `states.censored`; or merge pieces, or remove a transition that cannot happen",
    failing="cuts: [20, 70]   # nobody dies before 20",
    mended="cuts: [70]",
)
NON_PROPORTIONAL_HAZARDS = Rule(
    "non-proportional-hazards",
    "warning",
    detects="A covariate's effect on a transition drifts with time, by a score test in the Cox model.",
    bias="The hazard ratio is an average that depends on when subjects were observed, and predictions are off.",
    remedy="split the spells at some times, and let the effect differ between them; or fit the groups apart",
    failing="formula: sex",
    mended="formula: sex + sex:over_80   # a `spell` covariate, in spells that are split at 80",
)
INFORMATIVE_ENTRY = Rule(
    "informative-entry",
    "warning",
    detects="Among those at risk at one time, the time of entry predicts a transition, by a score test.",
    bias="Late entrants do not stand for those already under observation, so the risk sets misstate the intensity.",
    remedy="adjust for what drives entry, or for the entry time; or delay `timing.entry` until its effect has passed",
    failing="formula: sex   # people move into care because they are ill",
    mended="formula: sex + frailty_at_entry",
)
POOR_BASELINE = Rule(
    "poor-baseline",
    "warning",
    detects="A parametric baseline expects too many events at some times and too few at others, by a score test.",
    bias="Predictions are off, and so is the effect of any covariate that goes with time.",
    remedy="try another baseline, more `cuts`, or `baseline: cox`",
    failing="baseline: constant   # mortality by age",
    mended="baseline: gompertz",
)
