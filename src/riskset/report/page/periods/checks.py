"""The figures that check a person-period study's weights and models."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from riskset.designs.result import Result
from riskset.report.curves import by, rows_of
from riskset.report.page.charts import (
    MOST_BANDS,
    MOST_POINTS,
    MOST_ROWS,
    Axis,
    Chart,
    Panel,
    Series,
    curves,
    forest,
    mean_of,
    pooled,
    series,
)
from riskset.report.page.words import code
from riskset.spec.periods.study import PeriodStudy

_DOTS = 30
_POOLED = " Where periods are many, neighbours are pooled."


def charts(result: Result, study: PeriodStudy, names: list[str]) -> Iterator[Chart]:
    times, support = result.pick("treatment", "eligible")["time"].to_list(), by(rows_of(result, "support"), "analysis")
    time = Axis(study.timing.index, ticks=times if len(times) <= 6 else ())
    if not support or any(study.analyses[name].uses_numerators for name in names):
        yield from _weights(result, time)
    if support:
        yield _support(*next(iter(support.items())), time)
    yield from _overlap(result, study)
    yield from _balance(result, study, time)
    yield from _calibration(result, study, time)
    yield from _hazards(result, time)


def _weights(result: Result, time: Axis) -> Iterator[Chart]:
    rows = result.pick("weights", "mean", "min", "max", "effective_size").drop_nulls("time")
    if rows.is_empty():
        return
    frame = rows.pivot("quantity", index="time", values="estimate")
    frame = pooled(frame, MOST_POINTS, pl.mean("mean", "effective_size"), lower=pl.min("min"), upper=pl.max("max"))
    panels = [
        Panel(time, Axis("Weight (log scale)", "log", 1), [series("", frame, "mean", limits=True)], "Mean and range"),
        Panel(time, Axis("Subjects", mark=0), [series("", frame, "effective_size")], "Effective sample size"),
    ]
    caption = (
        "Over the outcome's risk set. Stabilised weights should average about 1; a wide range, or a small effective "
        "size, means that a few subjects carry the estimate."
    )
    yield Chart("weights", "Weights over time", caption, panels)


def _support(name: str, frame: pl.DataFrame, time: Axis) -> Chart:
    regimes = by(frame, "regime")
    largest = {x: pooled(each, MOST_POINTS, pl.max("max_weight")) for x, each in regimes.items()}
    panels = [
        Panel(time, Axis("Weight", mark=0), curves(largest, "max_weight"), "Largest weight"),
        Panel(time, Axis("Subjects", mark=0), curves(regimes, "effective_size"), "Effective sample size"),
    ]
    if frame["time"].n_unique() == 1:
        at = frame.with_columns(label="regime", kind=pl.lit(""))
        columns = {"max_weight": "Largest weight", "effective_size": "Effective sample size"}
        panels = [forest(at.with_columns(estimate=key), Axis(text, mark=0)) for key, text in columns.items()]
    caption = "Where the effective size is small, a few followers carry the estimate. `tables/support.csv` has more."
    return Chart("support", f"Weights of each regime's followers, in {code(name)}", caption, panels)


def _overlap(result: Result, study: PeriodStudy) -> Iterator[Chart]:
    panels = []
    for level, frame in list(by(rows_of(result, "overlap"), "level").items())[:MOST_BANDS]:
        # The outermost bins are open-ended.
        edges = np.clip(frame.select("from", "to").to_numpy().T, 5e-5, 1 - 5e-5)
        low, high = np.log(edges / (1 - edges))
        bars = [
            Series(text, pl.DataFrame({"x": low, "end": high, "y": frame[key] / size / (high - low)}), at, "bars")
            for at, (key, text) in enumerate({"not_given": "not given it", "given": "given it"}.items())
            if (size := frame[key].sum())
        ]
        x = Axis(f"Fitted probability of {study.treatment.column} = {level}", "logit")
        panels.append(Panel(x, Axis("Density", mark=0), bars))
    caption = (
        "Eligible decisions, on the scale of log odds. Where only one group has any, the data hold no comparison, and "
        "the answer rests on the models."
    )
    yield from [Chart("overlap", "Overlap", caption, panels)] * bool(panels)


def _balance(result: Result, study: PeriodStudy, time: Axis) -> Iterator[Chart]:
    if (frame := rows_of(result, "balance")).is_empty():
        return
    sizes, reference = rows_of(result, "denominators"), pl.col(f"assigned.{study.treatment.levels[0]}").cast(pl.Float64)
    precisions = pl.concat(
        sizes.select("time", level=pl.lit(str(level)), weight=1 / (1 / reference + 1 / pl.col(f"assigned.{level}")))
        for level in study.treatment.levels[1:]
    )
    name = pl.format("{} ({})", "covariate", "level") if len(study.treatment.levels) > 2 else pl.col("covariate")
    frame = frame.join(precisions, ["time", "level"], maintain_order="left").with_columns(label=name)
    stages = {"before": "before weighting", "after": "after weighting"}
    means = frame.group_by("label", maintain_order=True).agg(mean_of(key, "weight") for key in stages)
    worst = means.sort(pl.max_horizontal(pl.col(*stages).abs()), descending=True, maintain_order=True)
    long = pl.concat(worst.select("label", kind=pl.lit(text), estimate=key) for key, text in stages.items())
    over_time = pooled(frame.with_columns(pl.col(*stages).abs()), _DOTS, *(mean_of(key, "weight") for key in stages))
    lines = [series(text, over_time, key, colour=at) for at, (key, text) in enumerate(stages.items())]
    panels = [
        forest(long, Axis("Standardised difference", mark=0), "Over all periods"),
        Panel(time, Axis("Mean absolute difference", mark=0), lines, "Over all covariates"),
    ]
    caption = f"{result.tables['balance'].note} Periods are averaged by their precision. After weighting, differences "
    caption += "should be near 0, though chance keeps them above it in small periods."
    caption += f" The {MOST_ROWS} largest of {means.height:,} are named." * (means.height > MOST_ROWS)
    yield Chart("balance", "Balance before and after weighting", caption, panels)


def _fit(frames: dict[str, pl.DataFrame], weight: str, prefix: str = "") -> list[Series]:
    """Observed dots about a fitted line, for each group."""
    found = []
    for at, (group, frame) in enumerate(list(frames.items())[:MOST_BANDS]):
        means = pooled(frame, _DOTS, mean_of("observed", weight), mean_of("fitted", weight))
        found += [series(f"{prefix}{group}, observed", means, "observed", colour=at, style="hollow")]
        found += [series(f"{prefix}{group}, fitted", means, "fitted", colour=at)]
    return found


def _calibration(result: Result, study: PeriodStudy, time: Axis) -> Iterator[Chart]:
    if (frame := rows_of(result, "calibration")).is_empty():
        return
    if "time" not in frame:
        frame = frame.with_columns(time=(pl.col("from") + pl.col("to")) / 2)
    levels, prefix = by(rows_of(result, "calibration_by_probability"), "level"), f"{study.treatment.column} = "
    dots = [
        series(f"{prefix}{level}, observed", each, "observed", "fitted", at, "hollow")
        for at, (level, each) in enumerate(list(levels.items())[:MOST_BANDS])
    ]
    share = Axis("Share of decisions", "percent")
    panels = [
        Panel(Axis("Fitted probability", "percent"), share, dots, "By fitted probability", diagonal=True),
        Panel(time, share, _fit(by(frame, "level"), "decisions", prefix), "By time"),
    ]
    caption = "Among eligible decisions. A model that fits leaves the dots near the lines."
    yield Chart("calibration", "Calibration of the treatment model", caption + _POOLED * (frame.height > _DOTS), panels)


def _hazards(result: Result, time: Axis) -> Iterator[Chart]:
    frame = rows_of(result, "hazard_fit")
    panel = Panel(time, Axis("Hazard in the period", "percent"), [])
    fits = list(by(frame, "analysis").items())[:2]
    if panels := [replace(panel, series=_fit(by(each, "group"), "rows"), title=name) for name, each in fits]:
        caption = result.tables["hazard_fit"].note + _POOLED * (frame["time"].n_unique() > _DOTS)
        caption += f" The first {MOST_BANDS} groups are drawn." * (frame["group"].n_unique() > MOST_BANDS)
        yield Chart("hazards", "Observed and fitted hazards", caption, panels)
