"""Times awkward person-period studies at two sizes, the second ten times the first: wide.py [SUBJECTS] [CASE...].

Prints the second table of docs/performance.md.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from compare import RISKSET, timed
from make_data import cohort

MSM = {"method": "pooled_logistic", "hazard": "treated + before + age + month"}
STUDY = {
    "design": "person_periods",
    "data": {"path": "data.parquet", "subject": "id"},
    "timing": {"index": "month", "baseline": ["age"], "order": ["severity", "treated", "dropout", "died"]},
    "variables": {"before": "lag(treated, fill=0)", "opening": "month == 0"},
    "treatment": {"column": "treated", "model": "before + opening + severity + age", "numerator": "before + opening"},
    "censoring": {"dropout": {"model": "severity"}},
    "outcome": {"event": "died"},
    "regimes": {"never": 0, "always": 1},
    "analyses": {"fit": MSM},
}
RNG = np.random.default_rng(2)
COVARIATES = [f"x{k}" for k in range(200)]
THRESHOLDS = {f"over_{k}": f"ever(severity > {k / 5 - 1})" for k in range(20)}
VARYING = ["severity", "treated", "dropout", "died"]


def with_covariates(table):
    table = table.filter(pl.col("month") < 12)
    return table.with_columns(**{name: RNG.normal(size=table.height).round(2) for name in COVARIATES})


def lengthened(table, periods=1000):
    """About as many rows, from fewer subjects."""
    size = table.height // 600 * periods
    month, draws = np.arange(size) % periods, RNG.random((3, size))
    cells = {"switch": draws[0] < np.where(month, 1e-3, 0.5), "dropout": draws[1] < 4e-4, "died": draws[2] < 7e-4}
    rows = pl.DataFrame({"id": np.arange(size) // periods, "month": month, "severity": RNG.normal(size=size), **cells})
    ended = (pl.col("dropout") | pl.col("died")).cum_sum().shift(fill_value=0).over("id") > 0
    treated, died = pl.col("switch").cum_sum().over("id") % 2, pl.when(~pl.col("dropout")).then("died")
    return rows.filter(~ended).with_columns(age=40 + pl.col("id") % 40, treated=treated, died=died)


CASES = {
    "plain, with stacked variance": (None, {}),
    "with the report": (None, {}),
    "trace": (None, {}),
    "shuffled rows, text ids": (
        lambda table: table.sample(fraction=1, shuffle=True, seed=1).with_columns(
            id="patient " + pl.col("id").cast(str)
        ),
        {},
    ),
    "wide file": (
        lambda table: table.pivot("month", index=["id", "age"], values=VARYING),
        {"data": {"wide": {name: [f"{name}_{k}" for k in range(60)] for name in VARYING}}},
    ),
    "200 covariates, 12 periods": (
        with_covariates,
        {
            "timing": {"order": [["severity", *COVARIATES], *VARYING[1:]]},
            "treatment": {"model": " + ".join(["before", "opening", *COVARIATES])},
        },
    ),
    "500-level factor": (
        lambda table: table.with_columns(site="site " + (pl.col("id") % 500).cast(str)),
        {"timing": {"baseline": ["age", "site"]}, "treatment": {"model": "before + opening + severity + site"}},
    ),
    "splines, continuous age": (
        lambda table: table.with_columns(pl.col("age") + pl.col("id") / 1e7),
        {
            "treatment": {"model": "before + opening + ns(severity, df=4) + ns(age, df=3)"},
            "analyses": {"fit": MSM | {"hazard": "treated + before + ns(age, df=3) + ns(month, df=4)"}},
        },
    ),
    "three treatments": (
        lambda table: table.with_columns(pl.col("treated") * (1 + (pl.col("id") + (pl.col("lab") > 2.5)) % 2)),
        {
            "treatment": {
                "levels": [0, 1, 2],
                "model": "factor(before) + opening + severity",
                "numerator": "factor(before)",
            }
        },
    ),
    "a model per period": (None, {"treatment": {"pooled": False, "model": "before + severity + age"}}),
    "1,000 periods": (lengthened, {}),
    "1,000 periods, ipw": (lengthened, {"analyses": {"fit": {"method": "ipw", "times": [299]}}}),
    "20 regimes, cloned": (
        None,
        {
            "regimes": THRESHOLDS,
            "analyses": {"fit": MSM | {"clone": True, "hazard": "regime + month + age", "times": [11]}},
        },
    ),
    "20 regimes, ipw": (None, {"regimes": THRESHOLDS, "analyses": {"fit": {"method": "ipw", "times": [11]}}}),
    "tmle at 20 times": (
        None,
        {
            "analyses": {
                "fit": {"method": "tmle", "formula": "treated + severity + age", "times": list(range(2, 60, 3))}
            }
        },
    ),
}


def run(name, table, folder):
    reshape, changes = CASES[name]
    (reshape(table) if reshape else table).write_parquet(folder / "data.parquet")
    study = STUDY | {key: value if key == "regimes" else STUDY[key] | value for key, value in changes.items()}
    (folder / "study.yaml").write_text(json.dumps(study))
    options = (
        ["--subject", "7"] if name == "trace" else ["--out", folder / "out", *["--no-report"] * ("report" not in name)]
    )
    return timed([RISKSET, "trace" if name == "trace" else "fit", folder / "study.yaml", *options], 1)


if __name__ == "__main__":
    sizes = [int(sys.argv[1] if sys.argv[1:] else 5000) * k for k in (1, 10)]
    tables = [cohort(size, RNG) for size in sizes]
    print("| study |", " | ".join(f"{size:,} subjects: seconds" for size in sizes), "|\n| --- | --: | --: |")
    with tempfile.TemporaryDirectory() as scratch:
        for case in (case for case in CASES if case.startswith(tuple(sys.argv[2:] or [""]))):
            print(f"| {case} |", *(f"{run(case, each, Path(scratch)).seconds:.1f} |" for each in tables), flush=True)
