"""Trials with informative missingness and a known truth.

Each function takes a generator and a number of subjects, and returns a study file's text, its table, and the true
values as rows of `analysis, quantity, term, group, time, truth`.
"""

import numpy as np
import polars as pl

VISITS = np.arange(5)
ARMS = np.array(["control", "treated"])
STUDY = """\
design: visits
data: {{subject: id{data}}}
timing: {{index: week, visits: [0, 1, 2, 3, 4], baseline: [arm, risk]}}
treatment: {{column: arm{treatment}}}
outcome: {{value: y}}
analyses:
  fit:
    method: {method}
    family: {family}
    outcome: {outcome}
    latent: {latent}
"""
TRUTH = dict.fromkeys(["analysis", "quantity", "term", "group"], pl.String) | {"time": pl.Float64, "truth": pl.Float64}


def expit(x):
    return 1 / (1 + np.exp(-x))


def gaussian_dropout(rng, n=400):
    """Those with a high latent level and slope leave."""
    return _trial(rng, n, "gaussian", "dropout", sds=(1, 0.5), loadings=(-0.4, -2))


def gaussian_intermittent(rng, n=400):
    """A visit is missed when its outcome is high, and that dependence is estimated."""
    return _trial(rng, n, "gaussian", "intermittent", sds=(1,), delta=-1, estimate=True)


def binomial_dropout(rng, n=400):
    """Leaving depends on the latent level, and on the unseen outcome by a known amount."""
    return _trial(rng, n, "binomial", "dropout", sds=(1.5,), loadings=(-0.4,), delta=-1.5)


def binomial_intermittent(rng, n=400):
    """Those with a high latent level miss more visits."""
    return _trial(rng, n, "binomial", "intermittent", sds=(2,), loadings=(-0.8,))


def clustered_and_weighted(rng, n=400):
    """Pairs share an arm and half their latent variance, and low latent levels are undersampled and weighted up."""
    return _trial(rng, n, "gaussian", "dropout", sds=(1,), loadings=(-0.8,), delta=-0.5, surveyed=True)


def pattern_mixture(rng, n=400):
    """Dropouts are on a steeper curve, and are more common among controls."""
    arm, risk = rng.integers(0, 2, n), _standard(rng, n)
    shares = np.array([0.45, 0.25])
    dropped = rng.random(n) < shares[arm]
    y = _predictor(arm[:, None], risk[:, None]) + dropped[:, None] * (0.5 + 0.4 * VISITS)
    y = y + rng.normal(0, 1, (n, 1)) + rng.normal(0, 0.7, y.shape)
    seen = np.where(dropped, rng.integers(0, 4, n), 4)[:, None] >= VISITS
    means = [_predictor(a, 0) + shares[a] * (0.5 + 0.4 * VISITS) for a in (0, 1)]
    keys = {"method": "pattern_mixture", "outcome": "(arm + dropped) * week + risk", "latent": "{effects: 1}"}
    study = STUDY.format(data="", treatment="", family="gaussian", **keys)
    return study, _table(y, seen, arm, risk), _truth(means, [("coefficient", "dropped:week", "outcome", 0.4)])


SCENARIOS = [
    gaussian_dropout,
    gaussian_intermittent,
    binomial_dropout,
    binomial_intermittent,
    clustered_and_weighted,
    pattern_mixture,
]


def _standard(rng, n):
    x = rng.normal(size=n)
    return (x - x.mean()) / x.std()


def _predictor(arm, risk):
    return 0.5 * risk + (0.1 - 0.3 * arm) * VISITS


def _trial(rng, n, family, pattern, sds, loadings=(), delta=0, estimate=False, surveyed=False):
    risk, u = _standard(rng, n), rng.normal(size=(n, len(sds)))
    arm = (rng.random(n) < expit(0.5 * risk)).astype(int)
    pair, kept, extra = np.arange(n) // 2, np.ones(n, bool), {}
    if surveyed:
        arm, risk, u = arm[2 * pair], 0 * risk, (u + rng.normal(size=u.shape)[pair]) / np.sqrt(2)
        chance = np.where(u[:, 0] < 0, 0.5, 1)
        kept, extra = rng.random(n) < chance, {"pair": pair, "w": 1 / chance}
    b, z = u * sds, np.array([VISITS**k for k in range(len(sds))])
    m = _predictor(arm[:, None], risk[:, None]) + b @ z
    y = m + rng.normal(0, 0.7, m.shape) if family == "gaussian" else 1.0 * (rng.random(m.shape) < expit(m))
    eta = (2 if pattern == "dropout" else 1) + 0.5 * arm + (b @ loadings if loadings else 0)
    seen = (rng.random(y.shape) < expit(eta[:, None] + delta * y)) | (VISITS == 0)
    seen = np.logical_and.accumulate(seen, axis=1) if pattern == "dropout" else seen

    # The target is the mean over these subjects' covariates, as the errors take them for fixed.
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    means = [_predictor(a, risk[:, None]) for a in (0, 1)]
    if family == "binomial":
        means = [expit(each[..., None] + sds[0] * nodes) @ weights / weights.sum() for each in means]
    effects = ["(Intercept)", "week"][: len(sds)]
    parameters = [
        ("coefficient", "arm[treated]:week", "outcome", -0.3),
        ("coefficient", "arm[treated]", "response", 0.5),
        *(("coefficient", f"latent[{name}]", "response", x) for name, x in zip(effects, loadings, strict=False)),
        *[("coefficient", "outcome", "response", delta)] * estimate,
        *(("sd", name, None, sd) for name, sd in zip(effects, sds, strict=True)),
    ]
    study = STUDY.format(
        data=", cluster: pair, weight: w" * surveyed,
        treatment=", model: risk" * (not surveyed),
        method="shared_parameter",
        family=family,
        outcome="arm * week" + " + risk" * (not surveyed),
        latent=f"{{effects: {' + '.join(['1', 'week'][: len(sds)])}}}",
    )
    response = f"latent: {str(bool(loadings)).lower()}, outcome: {'estimate' if estimate else delta}"
    study += f"    response: {{formula: arm, pattern: {pattern}, {response}}}\n"
    truth = _truth([each.mean(axis=0) for each in means], parameters)
    return study, _table(y, seen & kept[:, None], arm, risk, **extra), truth


def _table(y, seen, arm, risk, **others):
    subject, visit = np.nonzero(seen)
    baseline = {name: x[subject] for name, x in ({"arm": ARMS[arm], "risk": risk} | others).items()}
    return pl.DataFrame({"id": subject, "week": VISITS[visit], "y": y[seen]} | baseline)


def _truth(means, parameters):
    rows = [("fit", "mean", None, str(arm), 4.0, float(each[-1])) for arm, each in zip(ARMS, means, strict=True)]
    rows.append(("fit", "mean_difference", None, "treated vs control", 4.0, float(means[1][-1] - means[0][-1])))
    rows += [("fit", quantity, term, group, None, float(value)) for quantity, term, group, value in parameters]
    return pl.DataFrame(rows, TRUTH, orient="row")
