"""The figures of a person-period study's estimates."""

from collections.abc import Iterator

import polars as pl

from riskset.designs.result import Result
from riskset.report.curves import by, risk_curves, rows_of
from riskset.report.page import charts
from riskset.report.page.charts import GREY, MOST_BANDS, MOST_ROWS, MOST_SERIES, Axis, Chart, Panel, Series
from riskset.report.page.periods.answer import main_quantity, when
from riskset.report.page.words import code
from riskset.report.summaries.periods import common_time, describe_method
from riskset.spec.periods.study import PeriodStudy

MOST_CHARTS = 3


def risks(result: Result, study: PeriodStudy, names: list[str]) -> Iterator[Chart]:
    drawn = [name for name in names if risk_curves(result, name)["time"].n_unique() > 1]
    for name in drawn[:MOST_CHARTS]:
        yield _risks(result, study, name)


def _risks(result: Result, study: PeriodStudy, name: str) -> Chart:
    frame, index = risk_curves(result, name), study.timing.index
    regimes, span = (
        by(frame, "group"),
        pl.col("time").is_between(*frame.select(a=pl.min("time"), b=pl.max("time")).row(0)),
    )
    lines, caption = charts.curves(regimes), f"{describe_method(study, study.analyses[name])}. "
    caption = caption[0].upper() + caption[1:]
    if len(regimes) > MOST_BANDS:
        caption += "The intervals, too many to draw, are in `estimates.csv`. "
    elif frame["lower"].count():
        analytic = bool(study.analyses[name].bootstrap) and rows_of(result, "curves", analysis=name).height > 0
        caption += f"Shading gives pointwise 95% intervals{', here analytic and not bootstrapped' * analytic}. "
        if bands := _bands(result, name, list(regimes)):
            lines, caption = (
                lines + bands,
                caption + "Dotted lines in colour are 95% bands that hold for all the reported times at once. ",
            )
    if (observed := result.pick("observed", "risk").filter(span)).height:
        lines.append(charts.series("as treated in the data", observed, colour=GREY, style="dotted"))
    everyone = rows_of(result, "denominators").filter(span)
    ticks = charts.round_times(everyone["time"].to_list(), 4 if study.outcome.competing else 7)
    if followers := by(rows_of(result, "support", analysis=name), "regime"):
        counts = {x: charts.counts_at(each, "followers", ticks) for x, each in list(followers.items())[:MOST_SERIES]}
        caption += "Those at risk are unweighted counts of who still follows each regime."
    else:
        counts = {"whole cohort": charts.counts_at(everyone, "at_risk", ticks)}
        caption += "Every curve draws on the whole cohort, counted at each period's decision."
    x = Axis(f"End of {index}", ticks=ticks)
    panels = [Panel(x, Axis(f"Risk of {study.outcome.event}", "percent"), lines, counts=counts)]
    if competing := by(result.pick(name, "competing_risk"), "group"):
        panels.append(Panel(x, Axis(f"Risk of {study.outcome.competing}", "percent"), charts.curves(competing)))
    title = f"Risk of {code(study.outcome.event)} under each regime, from {code(name)}"
    return Chart(f"risk-{list(study.analyses).index(name) + 1}", title, caption, panels)


def _bands(result: Result, name: str, regimes: list[str]) -> list[Series]:
    found = by(rows_of(result, "bands", analysis=name, quantity="risk"), "group")
    return [
        charts.series("", frame, limit, colour=regimes.index(regime), style="dotted")
        for regime, frame in found.items()
        for limit in ("lower", "upper")
    ]


def side_by_side(result: Result, study: PeriodStudy, names: list[str]) -> Iterator[Chart]:
    """Every analysis's estimates at one time. One analysis whose curves are drawn needs no second figure."""
    if (time := common_time(result, names)) is None:
        return
    what, outcome = main_quantity(study), study.outcome_column
    found = result.estimates.filter(pl.col("analysis").is_in(names), time=time).drop_nulls("estimate")
    found = found.filter(pl.col("quantity").is_in([what, f"{what}_difference"]))
    found = found.with_columns(label="group", kind="analysis")
    if found["analysis"].n_unique() == 1 and len(study.regimes) <= MOST_BANDS:
        if risk_curves(result, found["analysis"][0])["time"].n_unique() > 1:
            return
    risk = what == "risk"
    axes = {
        what: Axis(f"{what.capitalize()} of {outcome}", "percent" if risk else "linear"),
        f"{what}_difference": Axis("Difference, in percentage points", "points", 0)
        if risk
        else Axis("Difference in means", mark=0),
    }
    references = {study.regimes_of(study.analyses[name])[0] for name in found["analysis"].unique()}
    titles = {what: "Each regime", f"{what}_difference": "Contrasts"}
    if len(references) == 1:
        found = found.with_columns(pl.col("label").str.strip_suffix(f" vs {min(references)}"))
        titles[f"{what}_difference"] = f"Against {min(references)}"
    if panels := [charts.forest(found.filter(quantity=x), axes[x], titles[x]) for x in axes if x in found["quantity"]]:
        kinds = found["analysis"].n_unique()
        caption = f"From {code(found['analysis'][0])}. " * (kinds == 1) + "Lines are 95% intervals."
        caption += f" The first {MOST_ROWS} regimes are drawn." * (len(study.regimes) > MOST_ROWS)
        caption += f" The first {MOST_SERIES} analyses are drawn." * (kinds > MOST_SERIES)
        caption += " Estimators that rest on different models should agree if those models are right." * (kinds > 1)
        yield Chart("estimates", f"The estimates side by side, {when(study, time)}", caption, panels)
