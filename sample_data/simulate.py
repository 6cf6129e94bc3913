"""Writes the simulated person-period examples, and prints their true values: python sample_data/simulate.py.

Each function simulates the cohort as observed or, given a regime, under that regime with nobody censored.
"""

from pathlib import Path

import numpy as np
import polars as pl


def expit(x):
    return 1 / (1 + np.exp(-x))


def cohort(n, seed, regime=None, months=12, competing=False, order=("dropout", "died")):
    """Sicker patients get treated and drop out, and treatment eases severity.

    A patient dies in the month when the risk under the treatments received passes a uniform draw, which severity
    reflects. So the marginal hazard is exactly that of `cohort_hazard` (Havercroft and Didelez 2012).
    `regime` takes the month and the severity.
    """
    rng, ids = np.random.default_rng(seed), np.arange(n)
    old, limit, other = rng.binomial(1, 0.4, n), rng.random(n), rng.random(n)
    severity, treated, survival, present = np.zeros(n), np.zeros(n), np.ones(n), np.ones(n, bool)
    frames = []
    for month in range(months):
        severity = (0.5 * severity + 1.2 * (0.5 - limit) - 0.2 * treated + rng.normal(0, 0.5, n)).round(2)
        chance = expit((-0.2 if month == 0 else -2.6 + 5.2 * treated) + 0.8 * severity + 0.2 * old)
        treated = rng.binomial(1, chance) if regime is None else np.broadcast_to(regime(month, severity), n) * 1
        survival = survival * (1 - cohort_hazard(month, treated, old))
        ends = {
            "dropout": (rng.random(n) < expit(-3.8 + 0.6 * severity)) & (regime is None),
            "died": 1 - survival > limit,
            **({"transplanted": 1 - 0.97 ** (month + 1) > other} if competing else {}),
        }
        cells, stays = {}, present.copy()
        for name in sorted(ends, key=lambda name: order.index(name) if name in order else len(order)):
            cells[name] = pl.Series(np.where(stays, ends[name], np.nan), nan_to_null=True).cast(pl.Int8)
            stays &= ~ends[name]
        table = {"id": ids + 1, "month": month, "old": old, "severity": severity, "treated": treated, **cells}
        frames.append(pl.DataFrame(table).filter(present))
        present = stays
    return pl.concat(frames).sort("id", "month")


def cohort_hazard(month, treated, old):
    return expit(-3.2 - 0.7 * treated + 0.5 * old + 0.03 * month)


def cohort_risk(treatments):
    """The true risk after these treatments, one for each month, with no competing event."""
    months = np.arange(len(treatments))
    survival = [np.prod(1 - cohort_hazard(months, np.array(treatments), old)) for old in (0, 1)]
    return 1 - 0.6 * survival[0] - 0.4 * survival[1]


def two_decisions(n, seed, regime=None):
    """One row per patient. The first treatment lowers the pressure that the second decision responds to.

    `regime` takes the decision's number and the pressure before it.
    """
    rng = np.random.default_rng(seed)
    columns = {"id": np.arange(n) + 1, "age": rng.integers(40, 81, n)}
    pressure, drug = 150 + 0.2 * (columns["age"] - 60), np.zeros(n)
    for visit in (1, 2):
        pressure = (30 + 0.8 * pressure - 8 * drug + rng.normal(0, 8, n)).round()
        chosen = rng.binomial(1, expit(0.07 * (pressure - 150) + 0.8 * drug - 0.2))
        drug = chosen if regime is None else np.broadcast_to(regime(visit - 1, pressure), n) * 1
        columns |= {f"pressure_{visit}": pressure.astype(int), f"drug_{visit}": drug}
    final = 30 + 0.8 * pressure - 8 * drug + rng.normal(0, 6, n)
    return pl.DataFrame(columns | {"final_pressure": final.round().astype(int)})


def when_to_start(n, seed, regime=None, quarters=10):
    """CD4 counts fall until therapy starts, and therapy never stops.

    `regime` is a threshold and a grace period: nobody starts before the count first falls below the threshold, and
    whoever has not started by choice at the end of the grace period starts then.
    """
    rng = np.random.default_rng(seed)
    cd4, age = rng.uniform(380, 620, n), rng.integers(20, 61, n)
    therapy, waited, present, frames = np.zeros(n, bool), np.zeros(n), np.ones(n, bool), []
    for quarter in range(quarters):
        cd4 = np.maximum(cd4 + np.where(therapy, 25, -35) + rng.normal(0, 35, n), 20).round()
        starts = rng.random(n) < expit(-0.6 - 0.005 * (cd4 - 350))
        if regime:
            waited += (waited > 0) | (cd4 < regime[0])
            starts = (waited > regime[1]) | (waited > 0) & starts
        therapy = therapy | starts
        aids = rng.random(n) < expit(-3.4 - 0.006 * (cd4 - 350) - 0.4 * therapy + 0.01 * (age - 40))
        lost = (rng.random(n) < expit(-4 - 0.002 * (cd4 - 350))) & ~aids & (regime is None)
        table = {"id": np.arange(n) + 1, "quarter": quarter, "age": age, "cd4": cd4, "therapy": therapy}
        frames.append(pl.DataFrame(table | {"aids": aids, "lost": lost}).filter(present).cast(pl.Int64))
        present &= ~aids & ~lost
    return pl.concat(frames).sort("id", "quarter")


if __name__ == "__main__":
    folder, many = Path(__file__).parent, 2_000_000
    cohort(3000, 1).write_csv(folder / "cohort.csv")
    two_decisions(1500, 3).write_csv(folder / "two_decisions.csv")
    when_to_start(3000, 1).write_csv(folder / "when_to_start.csv")
    print("cohort", *(f"{cohort_risk([a] * 12):.4f}" for a in (0, 1)))
    rules = [lambda k, _, plan=plan: plan[k] for plan in ([0, 0], [0, 1], [1, 1])] + [lambda _, p: p >= 150]
    print("two_decisions", *(f"{two_decisions(many, 2, rule)['final_pressure'].mean():.2f}" for rule in rules))
    print("when_to_start", *(f"{when_to_start(many, 2, (x, 2))['aids'].sum() / many:.4f}" for x in (300, 400, 500)))
