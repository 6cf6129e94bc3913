"""The figures that check the models of a study of scheduled visits."""

from collections.abc import Iterator

import polars as pl

from riskset.designs.result import Result
from riskset.report.curves import by, rows_of
from riskset.report.page.charts import MOST_BANDS, MOST_POINTS, Axis, Chart, Panel, Series, mean_of, pooled, series
from riskset.report.page.visits.figures import schedule
from riskset.report.page.words import code
from riskset.spec.visits.study import VisitStudy
from riskset.spec.visits.sweep import table_name

MOST_CHARTS = 2


def charts(result: Result, study: VisitStudy, names: list[str]) -> Iterator[Chart]:
    yield from _overlap(result, study)
    for name in names[:MOST_CHARTS]:
        if table := result.tables.get(table_name(study, "calibration", name)):
            axes = {
                "outcome": Axis(f"Mean {study.outcome.value} seen"),
                "response": Axis("Share responding", "percent"),
            }
            panels = [
                Panel(schedule(study), axes[quantity], _fit(frame), quantity.capitalize())
                for quantity, frame in by(table.frame, "quantity").items()
            ]
            title = f"Observed and predicted, in {code(table.frame['analysis'][0])}"
            yield Chart(f"calibration-{list(study.analyses).index(name) + 1}", title, table.note, panels)


def _fit(frame: pl.DataFrame) -> list[Series]:
    found = []
    for at, (arm, rows) in enumerate(list(by(frame, "arm").items())[:MOST_BANDS]):
        means = pooled(rows, MOST_POINTS, mean_of("observed", "subjects"), mean_of("predicted", "subjects"))
        found += [series(f"{arm}, observed", means, "observed", colour=at, style="hollow")]
        found += [series(f"{arm}, predicted", means, "predicted", colour=at)]
    return found


def _overlap(result: Result, study: VisitStudy) -> Iterator[Chart]:
    panels = []
    for target, frame in list(by(rows_of(result, "overlap"), "probability_of").items())[:MOST_BANDS]:
        shares = frame.select("arm", x="lower", end="upper", y=pl.col("subjects") / pl.sum("subjects").over("arm"))
        bars = [Series(arm, each, at, "bars") for at, (arm, each) in enumerate(by(shares, "arm").items())]
        x = Axis(f"Fitted probability of {study.treatment.column} = {target}", "percent")
        panels.append(Panel(x, Axis("Share of the arm", "percent"), bars[:MOST_BANDS]))
    caption = "Where only one arm has subjects, the data hold no comparison, and the answer rests on the models."
    yield from [Chart("overlap", "Overlap", caption, panels)] * bool(panels)
