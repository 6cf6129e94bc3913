"""Rules about finished weights."""

import numpy as np

from riskset.audit.findings import Audit, Rule, ran
from riskset.numerics.arrays import Array
from riskset.spec.periods.study import PeriodStudy

EXTREME_WEIGHTS = Rule(
    "extreme-weights",
    "warning",
    detects="In some period, the weights leave an effective size under a tenth of the rows.",
    bias="A few subjects decide the estimate, so it is unstable, and its interval is too narrow.",
    remedy="stabilise with a `numerator`, shorten follow-up, or restrict the study to those who have a real choice",
    failing="treatment: {column: haart, model: cd4 + age}",
    mended="treatment: {column: haart, model: cd4 + age, numerator: age}",
)
HEAVY_TRUNCATION = Rule(
    "heavy-truncation",
    "warning",
    detects="A cap on the weights, or a floor on the probabilities, removes over 5% of an analysis's weight.",
    bias="The confounding that this weight would have removed is back in the estimate.",
    remedy="truncate less, or lower `min_probability`, and compare the estimates",
    failing="weights: {truncate: [0.2, 0.8]}",
    mended="weights: {truncate: [0.001, 0.999]}",
)

WEIGHT_RULES = [EXTREME_WEIGHTS, HEAVY_TRUNCATION]


def audit_weights(study: PeriodStudy, owner: str, times: Array, rows: Array, effective: Array, removed: float) -> Audit:
    """`rows` and `effective` sizes are by period; `removed` is the share of the weight that a cap takes."""
    findings = []
    if len(thin := np.flatnonzero(effective < rows / 10)):
        at, when = thin[0], f"`{study.timing.index}` {times[thin[0]]}"
        message = f"{owner} leave an effective size of {effective[at]:,.0f} from {rows[at]:,.0f} rows at {when}"
        findings.append(EXTREME_WEIGHTS.finding(study, message, study.locate("treatment", "model")))
    if removed > 0.05:
        place = study.locate("weights", "truncate") if study.weights.truncate else None
        findings.append(HEAVY_TRUNCATION.finding(study, f"capping removes {removed:.0%} of {owner}", place))
    return ran(WEIGHT_RULES, findings)
