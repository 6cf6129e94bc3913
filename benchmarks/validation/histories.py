"""Illness-death cohorts with delayed entry and a known truth.

Each function takes a generator and a number of subjects, and returns a study file's text, its table, and the true
values as rows of `analysis, quantity, term, group, time, truth`. Paths are simulated from time 0, and only those
alive at entry are kept.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

STATES = ["healthy", "ill", "dead"]
MOVES = ["healthy->ill", "healthy->dead", "ill->dead"]
EFFECTS = (0.5, -0.4, 0.3)
CUT, START, TIME = 4, 2, 6
STUDY = """\
design: event_history
data: {{subject: id{data}}}
timing: {{start: start, stop: stop, entry: entry, baseline: [x]}}
states:
  from: state
  to: to
  transitions: {{healthy: [ill, dead], ill: [dead]}}
analyses:
  fit: {{{analysis}}}
"""
TRUTH = dict.fromkeys(["analysis", "quantity", "term", "group"], pl.String) | {"time": pl.Float64, "truth": pl.Float64}


@dataclass(frozen=True)
class Model:
    """For `piecewise`, a shape is the ratio of the rate after CUT to that before."""

    baseline: str
    rates: tuple
    shapes: tuple = (1, 1, 1)
    reset: bool = False

    def cumulative(self, move, t):
        rate, shape = self.rates[move], self.shapes[move]
        if self.baseline == "piecewise":
            return rate * (t + (shape - 1) * np.maximum(t - CUT, 0))
        return rate * (np.expm1(shape * t) / shape if self.baseline == "gompertz" else t**shape)

    def inverse(self, move, total):
        u, shape = total / self.rates[move], self.shapes[move]
        if self.baseline == "piecewise":
            return u + (1 / shape - 1) * np.maximum(u - CUT, 0)
        return np.log1p(shape * u) / shape if self.baseline == "gompertz" else u ** (1 / shape)


CONSTANT = Model("constant", (0.15, 0.08, 0.25))
PIECEWISE = Model("piecewise", (0.12, 0.06, 0.2), (1.5, 2, 1.4))
WEIBULL = Model("weibull", (0.2, 0.03, 0.12), (0.8, 1.6, 1.3))
GOMPERTZ = Model("gompertz", (0.1, 0.04, 0.15), (0.1, 0.2, 0.1))
RESET = Model("weibull", (0.1, 0.03, 0.35), (1.3, 1.6, 0.7), reset=True)


def constant(rng, n=600):
    return _intensities(rng, n, CONSTANT)


def piecewise(rng, n=600):
    return _intensities(rng, n, PIECEWISE)


def weibull(rng, n=600):
    return _intensities(rng, n, WEIBULL)


def gompertz(rng, n=600):
    return _intensities(rng, n, GOMPERTZ)


def cox(rng, n=600):
    return _intensities(rng, n, GOMPERTZ, cox=True)


def weibull_reset(rng, n=600):
    """Mortality falls with the time since the illness began."""
    return _intensities(rng, n, RESET)


def cox_reset(rng, n=600):
    return _intensities(rng, n, RESET, cox=True)


def selected_piecewise(rng, n=600):
    """The past of those alive at entry is known, and used."""
    return _intensities(rng, n, PIECEWISE, selected=True)


def selected_weibull(rng, n=600):
    return _intensities(rng, n, WEIBULL, selected=True)


def selected_gompertz(rng, n=600):
    return _intensities(rng, n, GOMPERTZ, selected=True)


def gompertz_surveyed(rng, n=600):
    """Subjects come in identical pairs, and those who die are oversampled and weighted down."""
    return _intensities(rng, n, GOMPERTZ, surveyed=True)


def cox_surveyed(rng, n=600):
    return _intensities(rng, n, GOMPERTZ, cox=True, surveyed=True)


def aalen_johansen(rng, n=600, surveyed=False):
    analysis = f"method: aalen_johansen, by: x, from_time: {START}, from_state: healthy, times: [{TIME}]"
    truth = [row for x in (0, 1) for row in _occupancy(GOMPERTZ, x, str(x))]
    return _scenario(rng, n, GOMPERTZ, analysis, truth, surveyed)


def aalen_johansen_surveyed(rng, n=600):
    return aalen_johansen(rng, n, surveyed=True)


SCENARIOS = [
    *(constant, piecewise, weibull, gompertz, cox, weibull_reset, cox_reset),
    *(selected_piecewise, selected_weibull, selected_gompertz),
    *(gompertz_surveyed, cox_surveyed, aalen_johansen, aalen_johansen_surveyed),
]


def _intensities(rng, n, model, cox=False, selected=False, surveyed=False):
    baseline = "cox" if cox else model.baseline
    keys = [f"method: intensities, baseline: {baseline}, formula: x"]
    keys += [f"cuts: [{CUT}]"] * (baseline == "piecewise") + ["clock: reset"] * model.reset
    keys += ["likelihood: selected, selected_in: [healthy, ill]"] * selected
    keys.append(f"predict: {{state: healthy, time: {START}, times: [{TIME}], at: {{x: 1}}}}")
    truth = _occupancy(model, 1, None).copy()
    for move, effect, rate, shape in zip(MOVES, EFFECTS, model.rates, model.shapes, strict=True):
        truth.append(("fit", "coefficient", "x", move, None, effect))
        if baseline == "piecewise":
            truth += [
                ("fit", "log_rate", None, move, *each) for each in ((0, np.log(rate)), (CUT, np.log(rate * shape)))
            ]
        elif baseline != "cox":
            truth.append(("fit", "log_rate", None, move, None, np.log(rate)))
            truth += [("fit", "shape", None, move, None, shape)] * (baseline != "constant")
    return _scenario(rng, n, model, ", ".join(keys), truth, surveyed)


def _scenario(rng, n, model, analysis, truth, surveyed):
    table = spells(rng, n, model)
    if surveyed:
        died = (pl.col("to") == "dead").any().over("id")
        table = table.filter(died | pl.lit(pl.Series(rng.random(n) < 0.5)).gather("id"))
        table = table.with_columns(pair="id", w=pl.when(died).then(1).otherwise(2))
        table = pl.concat([table, table.with_columns(id=pl.col("id") + n)])
    study = STUDY.format(data=", cluster: pair, weight: w" * surveyed, analysis=analysis)
    return study, table, pl.DataFrame(truth, TRUTH, orient="row")


def spells(rng, n, model):
    size = 4 * n
    x, entry = rng.integers(0, 2, size), rng.uniform(-1, 4, size).clip(0)
    end = entry + rng.uniform(3, 9, size)

    def jump(move, since):
        return model.inverse(
            move, model.cumulative(move, since) + rng.exponential(size=size) / np.exp(EFFECTS[move] * x)
        )

    ill, dead = jump(0, 0), jump(1, 0)
    later = ill + np.maximum(jump(2, 0), 1e-6) if model.reset else jump(2, ill)
    falls_ill = ill < np.minimum(dead, end)
    dead = np.where(ill < dead, later, dead)
    exit, to = np.minimum(dead, end), np.where(dead <= end, "dead", "")
    subjects = pl.DataFrame({"x": x, "entry": entry, "ill": ill, "falls_ill": falls_ill, "stop": exit, "to": to})
    subjects = subjects.filter(dead > entry).head(n).with_row_index("id")
    sick = subjects.filter("falls_ill").with_columns(start="ill", state=pl.lit("ill"))
    healthy = subjects.with_columns(
        stop=pl.when("falls_ill").then("ill").otherwise("stop"),
        to=pl.when("falls_ill").then(pl.lit("ill")).otherwise("to"),
        start=0.0,
        state=pl.lit("healthy"),
    )
    return pl.concat([healthy, sick]).drop("ill", "falls_ill").sort("id", "start")


@cache
def _occupancy(model, x, term, cells=1500):
    """By summing over the time at which illness begins, on a fine grid."""
    edges = np.linspace(START, TIME, cells + 1)
    onsets, zero = (edges[1:] + edges[:-1]) / 2, START * model.reset

    def total(move, t):
        return model.cumulative(move, t) * np.exp(EFFECTS[move] * x)

    def healthy(t):
        return np.exp(sum(total(move, START - zero) - total(move, t - zero) for move in (0, 1)))

    now = np.maximum(edges[:, None], onsets)
    dying = total(2, now - onsets) if model.reset else total(2, now) - total(2, onsets)
    ill = np.exp(-dying) * (edges[:, None] > onsets) @ (healthy(onsets) * np.diff(total(0, edges - zero)))
    rows = []
    for state, curve in zip(STATES, [healthy(edges), ill, 1 - healthy(edges) - ill], strict=True):
        rows.append(("fit", "probability", term, state, TIME, curve[-1]))
        rows.append(("fit", "length_of_stay", term, state, TIME, np.trapezoid(curve, edges)))
    return rows
