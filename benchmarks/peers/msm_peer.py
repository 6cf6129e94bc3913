"""The job of cohort.yaml, written by hand on polars and glum: msm_peer.py cohort.csv."""

import sys
import time

import numpy as np
import polars as pl
from glum import GeneralizedLinearRegressor
from scipy.special import expit

c = pl.col
d = (pl.read_csv if sys.argv[1].endswith(".csv") else pl.read_parquet)(sys.argv[1]).sort("id", "month")
start = time.perf_counter()
d = d.with_columns(
    before=c("treated").shift(fill_value=0).over("id"),
    months_treated=c("treated").cum_sum().over("id"),
    opening=(c("month") == 0).cast(pl.Int8),
    month2=c("month").cast(pl.Float64) ** 2,
)
d = d.with_columns(before_severity=c("before") * c("severity")).to_dummies("region", drop_first=True)
TIME = ["age", "sex", "month", "month2"]
FULL = ["severity", "admitted", "lab", "diabetes", "bmi", *TIME, *(n for n in d.columns if n.startswith("region"))]


def logistic(data, response, terms, weights=None):
    x, y = data.select(c(terms).cast(pl.Float64)).to_numpy(), data[response].to_numpy()
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-6)
    return model.fit(x, y, sample_weight=weights), x, y


def chance(response, terms):
    model, x, y = logistic(d, response, terms)
    p = model.predict(x)
    return np.where(y == 1, p, 1 - p)


ratio = chance("treated", ["before", "opening", *TIME]) / chance(
    "treated", ["before", "before_severity", "opening", *FULL]
)
ratio *= chance("dropout", ["treated", *TIME]) / chance("dropout", ["treated", *FULL])
at_risk = d.with_columns(ratio=ratio).with_columns(weight=c("ratio").cum_prod().over("id")).filter(c("dropout") == 0)
w = at_risk["weight"].to_numpy()
msm, x, y = logistic(at_risk, "died", ["treated", "months_treated", *TIME], w)
p, x = msm.predict(x), np.column_stack([np.ones(len(x)), x])
scores = np.add.reduceat(x * (w * (y - p))[:, None], np.unique(at_risk["id"], return_index=True)[1])
bread = np.linalg.inv((x.T * (w * p * (1 - p))) @ x)
v = bread @ scores.T @ scores @ bread
b, months = msm.coef_, np.arange(60)
people = msm.intercept_ + d.filter(c("month") == 0).select("age", "sex").to_numpy() @ b[2:4]
risks = [
    1 - expit(-(people[:, None] + a * (b[0] + b[1] * (months + 1)) + b[4] * months + b[5] * months**2)).prod(1).mean()
    for a in (0, 1)
]
print(f"treated {b[0]:.8f} se {v[1, 1] ** 0.5:.8f} risk_difference {risks[1] - risks[0]:.8f}")
print(f"fitting {time.perf_counter() - start:.3f} seconds")
