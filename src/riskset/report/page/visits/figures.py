"""The figures of the estimates of a study of scheduled visits."""

from collections.abc import Iterator

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.curves import by, fit_of, rows_of
from riskset.report.page.charts import (
    MOST_BANDS,
    MOST_ROWS,
    MOST_SERIES,
    Axis,
    Chart,
    Panel,
    Scale,
    Series,
    counts_at,
    curves,
    forest,
    round_times,
    series,
)
from riskset.report.page.visits.answer import swept_terms
from riskset.report.page.words import code, named
from riskset.spec.visits.study import VisitStudy
from riskset.spec.visits.sweep import ignorable, is_sweep, table_name

MOST_CHARTS = 3


def schedule(study: VisitStudy) -> Axis:
    """With a tick at each visit, unless that would crowd them."""
    visits = study.timing.visits
    ticks = visits[:1]
    for time in round_times(visits, 10):
        ticks += [time] * (time - ticks[-1] >= (visits[-1] - visits[0]) / 12)
    return Axis(study.timing.index, ticks=ticks)


def attendance(result: Result, study: VisitStudy) -> Iterator[Chart]:
    sizes = result.pick("cohort", "subjects").select("group", size="estimate")
    seen = result.pick("cohort", "seen").join(sizes, "group", maintain_order="left")
    if arms := by(seen.with_columns(share=pl.col("estimate") / pl.col("size")), "group"):
        x = schedule(study)
        counts = {arm: counts_at(each, "estimate", x.ticks) for arm, each in list(arms.items())[:MOST_SERIES]}
        panel = Panel(x, Axis("Share seen", "percent"), curves(arms, "share"), counts=counts, counted="Number seen")
        yield Chart("attendance", "The visits, and who was seen at each", "By arm, unweighted.", [panel])


def charts(result: Result, study: VisitStudy, names: list[str]) -> Iterator[Chart]:
    sweeps = [name for name in names if is_sweep(study.analyses[name])]
    for name in [name for name in names if name not in sweeps][:MOST_CHARTS] or sweeps[:1]:
        yield _means(result, study, name)
    for name in sweeps[:MOST_CHARTS]:
        yield from _sweep(result, study, name)
    fits = [each for name in names for each in ([ignorable(name)] if name in sweeps else [name, ignorable(name)])]
    found = pl.concat([result.estimates[:0], *(result.pick(each, "mean_difference") for each in fits)])
    found = found.filter(time=study.timing.visits[-1]).drop_nulls("estimate")
    if found["analysis"].n_unique() > 1:
        panel = forest(found.with_columns(label="analysis", kind="group"), _difference(study))
        caption = "Lines are 95% intervals. An ignorable fit assumes that visits are missing at random."
        yield Chart("estimates", f"The estimates side by side, at {_last(study)}", caption, [panel])


def _last(study: VisitStudy) -> str:
    return f"{study.timing.index} {show(study.timing.visits[-1])}"


def _difference(study: VisitStudy) -> Axis:
    if study.is_binary:
        return Axis("Difference, in percentage points", "points", 0)
    return Axis(f"Difference in mean {study.outcome.value}", mark=0)


def _means(result: Result, study: VisitStudy, name: str) -> Chart:
    fit, x = fit_of(study, name), schedule(study)
    arms, seen = by(result.pick(fit, "mean"), "group"), by(result.pick("cohort", "observed_mean"), "group")
    dots = [series("", seen[arm], colour=at, style="hollow") for at, arm in enumerate(list(arms)[:MOST_SERIES])]
    scale: Scale = "percent" if study.analyses[name].family == "binomial" else "linear"
    y = Axis(f"{'Mean' if scale == 'linear' else 'Probability of'} {study.outcome.value}", scale)
    panels = [Panel(x, y, curves(arms) + dots, "Each arm")]
    caption = "Lines are for everyone, seen or not. Hollow marks are the means of those who were seen."
    if contrasts := by(result.pick(fit, "mean_difference"), "group"):
        # A contrast has the colour of the arm that is compared.
        lines: list[Series] = []
        for at, (group, frame) in enumerate(list(contrasts.items())[: MOST_SERIES - 1], 1):
            lines.append(series("", frame, colour=at, limits=len(arms) <= MOST_BANDS))
            beside = result.pick(ignorable(fit), "mean_difference").filter(group=group)
            lines += [series("if missing at random" * (at == 1), beside, colour=at, style="dotted")] * (
                beside.height > 0
            )
        panels.append(Panel(x, _difference(study), lines, f"Against {next(iter(arms))}"))
    caption += " Shading gives pointwise 95% intervals." * (len(arms) <= MOST_BANDS)
    title = f"{code(study.outcome.value)} by visit, from {code(fit)}"
    return Chart(f"means-{list(study.analyses).index(name) + 1}", title, caption, panels)


def _sweep(result: Result, study: VisitStudy, name: str) -> Iterator[Chart]:
    frame = rows_of(result, table_name(study, "sweep", name))
    if frame.is_empty():
        return
    terms = [each for each in swept_terms(frame) if frame[each].n_unique() > 1] or swept_terms(frame)[:1]
    panels = [_settings(study, each, terms, contrast) for contrast, each in list(by(frame, "contrast").items())[:4]]
    caption = (
        "The coefficient is the change in the log odds of responding for each unit of that visit's outcome, seen or "
        "not. Below 0, high outcomes are more often missed. The tipping point is the value tried, nearest to 0, at "
        "which the 95% interval includes 0."
    )
    caption += f" Each row gives {named(terms)}." * (len(terms) > 2)
    caption += f" The first {MOST_ROWS} settings are drawn." * (len(terms) > 2 and frame.height > MOST_ROWS)
    title = f"The difference at {_last(study)} as missed visits depend on the outcome, from {code(name)}"
    yield Chart(f"tipping-{list(study.analyses).index(name) + 1}", title, caption, panels)


def _settings(study: VisitStudy, frame: pl.DataFrame, terms: list[str], contrast: str) -> Panel:
    """A curve for one coefficient, a map for two, and a list for more."""
    axes, tips = [Axis(f"Coefficient of {term}") for term in terms], frame.filter("tipping_point")
    if len(terms) == 1:
        lines = [series("difference, with its 95% interval", frame, x=terms[0], limits=True)]
        lines += [series("tipping point", tips, x=terms[0], colour=1, style="points", limits=True)] * (tips.height > 0)
        return Panel(axes[0], _difference(study), lines, contrast)
    if len(terms) > 2:
        labels = pl.Series([", ".join(map(show, values)) for values in frame.select(terms).rows()])
        return forest(frame.with_columns(label=labels, kind=pl.lit("")), _difference(study), contrast)
    grid = frame.with_columns(x=terms[0], y=terms[1])
    marks = [
        Series("the interval excludes 0", grid.filter(~pl.col("includes_zero")).select("x", "y"), 0, "points"),
        Series("the interval includes 0", grid.filter("includes_zero").select("x", "y"), 1, "hollow"),
        Series("tipping point", grid.filter("tipping_point").select("x", "y"), 1, "points"),
    ]
    return Panel(axes[0], axes[1], marks, contrast)
