"""Person-period cohorts with a known truth.

Each function takes a generator and a number of subjects, and returns a study file's text, its table, and the true
values as rows of `analysis, quantity, term, group, time, truth`.
"""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

SIMULATE = runpy.run_path(str(Path(__file__).parents[2] / "sample_data/simulate.py"))
TRUTH = dict.fromkeys(["analysis", "quantity", "term", "group"], pl.String) | {"time": pl.Float64, "truth": pl.Float64}
MANY = 4_000_000


def marginal_structural(rng, n=2000):
    """Six months in which treatment starts and stops, and the marginal hazard is exactly logistic."""
    study = """\
design: person_periods
data: {subject: id}
timing: {index: month, baseline: [old], order: [severity, treated, dropout, died]}
variables: {before: "lag(treated, fill=0)", opening: month == 0}
treatment: {column: treated, model: opening + before + severity + old, numerator: opening + before + old}
censoring: {dropout: {model: severity, numerator: 1}}
outcome: {event: died}
regimes: {never: 0, always: 1}
analyses:
  pooled_logistic: {method: pooled_logistic, hazard: treated + old + month, times: 5}
  pooled_logistic robust: {method: pooled_logistic, hazard: treated + old + month, times: 5, variance: robust}
  cox: {method: cox, hazard: treated + old}
audit: {severity: {current-treatment-only: note}}
"""
    risks = {"never": SIMULATE["cohort_risk"]([0] * 6), "always": SIMULATE["cohort_risk"]([1] * 6)}
    # With ties, a Cox model estimates the ratio of the rates that give each month's hazard.
    rates = [-np.log1p(-SIMULATE["cohort_hazard"](2.5, treated, 0.5)) for treated in (0, 1)]
    rows = [("cox", "coefficient", "treated", None, None, float(np.log(rates[1] / rates[0])))]
    for name in ("pooled_logistic", "pooled_logistic robust"):
        rows += [(name, "coefficient", "treated", None, None, -0.7), *_contrasted(name, "risk", risks, 5)]
    return study, SIMULATE["cohort"](n, rng, months=6), pl.DataFrame(rows, TRUTH, orient="row")


def dynamic_and_competing(rng, n=2000):
    """Three periods with a 0/1 confounder, a competing event and later censoring. The regressions are saturated."""
    study = """\
design: person_periods
data: {subject: id}
timing: {index: month, order: [severe, treated, died, other, dropout]}
treatment: {column: treated, model: "severe + lag(treated, fill=0)"}
censoring: {dropout: {model: severe}}
outcome: {event: died, competing: other}
regimes: {never: 0, always: 1, if_severe: severe}
analyses:
  cloned: {method: pooled_logistic, clone: true, hazard: regime * factor(month), times: 2}
  cloned robust: {method: pooled_logistic, clone: true, hazard: regime * factor(month), times: 2, variance: robust}
  ipw: {method: ipw, times: 2}
  ipw robust: {method: ipw, times: 2, variance: robust}
  sequential_regression: {method: sequential_regression, formula: treated * severe}
  tmle: {method: tmle, formula: treated * severe}
"""
    names = ["cloned", "cloned robust", "ipw", "ipw robust", "sequential_regression", "tmle"]
    risks = {name: _chain_risks(plan) for name, plan in (("never", [0, 0]), ("always", [1, 1]), ("if_severe", [0, 1]))}
    rows = [row for name in names for row in _contrasted(name, "risk", {key: x[0] for key, x in risks.items()}, 2)]
    rows += [(name, "competing_risk", None, "always", 2, risks["always"][1]) for name in names]
    return study, _chain(rng, n), pl.DataFrame(rows, TRUTH, orient="row")


def grace_period(rng, n=2000):
    """When to start, with three periods in which to do so."""
    study = """\
design: person_periods
data: {subject: id}
timing: {index: quarter, order: [cd4, therapy, aids, lost]}
eligibility: {decision: "lag(therapy, fill=0) == 0", otherwise: 1}
treatment: {column: therapy, model: cd4}
censoring: {lost: {model: cd4}}
outcome: {event: aids}
regimes: {"400": {start_when: cd4 < 400, grace: 2}, "500": {start_when: cd4 < 500, grace: 2}}
analyses:
  cloned: {method: pooled_logistic, clone: true, hazard: regime * factor(quarter), times: 5}
  ipw: {method: ipw, times: 5}
"""
    rows = [row for name in ("cloned", "ipw") for row in _contrasted(name, "risk", _grace_risks(), 5)]
    return study, SIMULATE["when_to_start"](n, rng, quarters=6), pl.DataFrame(rows, TRUTH, orient="row")


def value_outcome(rng, n=2000):
    """Two decisions and a continuous outcome."""
    study = """\
design: person_periods
data:
  subject: id
  wide: {pressure: [pressure_1, pressure_2], drug: [drug_1, drug_2], final: [null, final_pressure]}
timing: {index: visit, baseline: [age], order: [pressure, drug, final]}
treatment: {column: drug, model: "pressure + lag(drug, fill=0)"}
outcome: {value: final}
regimes: {never: 0, always: 1}
analyses:
  ipw: {method: ipw}
  tmle: {method: tmle, formula: drug + pressure + age}
"""
    rows = [row for name in ("ipw", "tmle") for row in _contrasted(name, "mean", {"never": 150, "always": 135.6}, 1)]
    return study, SIMULATE["two_decisions"](n, rng), pl.DataFrame(rows, TRUTH, orient="row")


SCENARIOS = [marginal_structural, dynamic_and_competing, grace_period, value_outcome]


def _contrasted(name, quantity, values, time):
    (reference, base), *others = values.items()
    rows = [(quantity, regime, value) for regime, value in values.items()]
    rows += [(f"{quantity}_difference", f"{regime} vs {reference}", value - base) for regime, value in others]
    rows += [("risk_ratio", f"{regime} vs {reference}", value / base) for regime, value in others if quantity == "risk"]
    return [(name, what, None, group, time, float(value)) for what, group, value in rows]


@cache
def _grace_risks():
    return {str(x): SIMULATE["when_to_start"](MANY, 0, (x, 2), quarters=6)["aids"].sum() / MANY for x in (400, 500)}


def _chances(severe, treated):
    """Of death, of the competing event, and of being severe in the next period."""
    return 0.06 + 0.14 * severe - 0.04 * treated, 0.03 + 0.04 * severe, 0.3 + 0.4 * severe - 0.15 * treated


def _chain_risks(plan):
    severe, shares, risks = np.array([0, 1]), np.array([0.6, 0.4]), np.zeros(2)
    dies, other, worsens = _chances(severe, np.array(plan))
    for _ in range(3):
        risks += shares @ dies, shares @ ((1 - dies) * other)
        shares = np.array([1 - worsens, worsens]) @ (shares * (1 - dies) * (1 - other))
    return risks


def _chain(rng, n):
    severe, treated, present, frames = rng.random(n) < 0.4, np.zeros(n), np.ones(n, bool), []
    for month in range(3):
        treated = rng.random(n) < SIMULATE["expit"](-0.9 + 1.2 * severe + 0.9 * treated)
        died, other, worsens = rng.random((3, n)) < _chances(severe, treated)
        ends = {
            "died": died,
            "other": other & ~died,
            "dropout": (rng.random(n) < 0.04 + 0.08 * severe) & ~died & ~other,
        }
        frames.append(
            pl.DataFrame({"id": np.arange(n), "month": month, "severe": severe, "treated": treated, **ends}).filter(
                present
            )
        )
        severe, present = worsens, present & ~np.any(list(ends.values()), axis=0)
    return pl.concat(frames).cast(pl.Int32)
