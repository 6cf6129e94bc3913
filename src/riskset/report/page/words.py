"""Numbers and names as they stand in a sentence."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from riskset.designs.result import Result
from riskset.language.formula import Formula
from riskset.language.syntax import Node
from riskset.report.formats import counted, printable
from riskset.report.summaries.cells import clipped, with_interval
from riskset.spec.study import Study

Row = Mapping[str, Any]
MOST_NAMED = 12


def code(text: object) -> str:
    return f"`` {text} ``" if "`" in str(text) else f"`{text}`"


def label(text: str, most: int) -> str:
    """As a figure shows it."""
    return clipped(printable(text).replace("->", " \N{RIGHTWARDS ARROW} "), most)


def joined(phrases: Iterable[str], last: str = "and") -> str:
    *others, final = list(phrases) or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def named(names: Iterable[object], last: str = "and") -> str:
    shown = list(map(code, names))
    more = len(shown) - MOST_NAMED
    return joined([*shown[:MOST_NAMED], f"{more:,} others"] if more > 1 else shown, last)


def quoted(study: Study, node: Node) -> str:
    """A condition as written, unless it picks subjects or clusters by id."""
    if {study.data.subject, study.data.cluster} & set(study.full_scope.columns(node)):
        return "a condition on ids"
    return code(" ".join(node.text.split()))


def terms(formula: Formula) -> str:
    return code(formula.text) if formula.terms else "an intercept alone"


def signed(numbers: str) -> str:
    return re.sub(r"(?<![^ (])-(?=\d)", "\N{MINUS SIGN}", numbers)


def estimate(row: Row, unit: str = "", times: float = 1) -> str:
    """Such as `29.8% (95% CI 26.1% to 33.9%)`."""
    if row["estimate"] is None:
        return "undefined"
    scaled = {key: row[key] and row[key] * times for key in ("estimate", "lower", "upper")}
    lower, upper, text = scaled["lower"], scaled["upper"], with_interval(scaled)
    if times == 100 and None not in (lower, upper) and upper - lower >= 1 and abs(scaled["estimate"]) >= 0.05:
        text = "{estimate:z.1f} ({lower:z.1f}, {upper:z.1f})".format(**scaled)
    value, _, limits = signed(text).removesuffix(")").partition(" (")
    ends = " to ".join(end + unit * (unit == "%") for end in limits.split(", "))
    return value + unit + f" (95% CI {ends})" * bool(limits)


def percent(row: Row) -> str:
    return estimate(row, "%", 100)


def compatible(row: Row, nothing: float = 0) -> str:
    """What an interval says of there being no difference."""
    if row["lower"] is None or row["upper"] is None:
        return "It has no interval, so its precision is not known."
    if row["lower"] <= nothing <= row["upper"]:
        return f"That interval includes {nothing:g}, so the data leave the direction open."
    return f"That interval lies wholly {'above' if row['lower'] > nothing else 'below'} {nothing:g}."


def total(result: Result, quantity: str) -> int:
    """One of the cohort's counts."""
    rows = result.pick("cohort", quantity)
    return round(rows.filter(rows["group"].is_null())["estimate"].sum())


def selection(study: Study) -> list[str]:
    """The methods' sentences on derived variables, who is in the cohort, and how they are counted."""
    data, criteria = study.data, study.eligibility.entry
    said = [f"The data were restricted to subjects who met {quoted(study, data.where)}."] if data.where else []
    if study.variables:
        shown = [f"{code(name)} as {quoted(study, node)}" for name, node in study.variables.items()]
        said.append(f"We defined {joined(shown)}.")
    if criteria:
        listed = joined(f"{name} ({quoted(study, node)})" for name, node in criteria.items())
        said.append(f"To enter, a subject had to meet {listed}{', judged in this order' * (len(criteria) > 1)}.")
    if data.weight:
        said.append(f"The sampling weight {code(data.weight)} multiplied into every fit and average.")
    return said


def units(study: Study) -> str:
    return f"clusters of {code(study.data.cluster)}" if study.data.cluster else "subjects"


def independence(study: Study) -> tuple[str, str]:
    within = " Subjects within one may be alike." * bool(study.data.cluster)
    return "Independence", f"The intervals take {units(study)} to be independent of each other.{within}"


def model_errors(study: Study) -> str:
    if study.data.cluster or study.data.weight:
        return f"a sandwich variance over {units(study)}"
    return "the observed information"


def intervals(result: Result, name: str, otherwise: str) -> str:
    """The methods' sentence on where an analysis's intervals come from, which is `otherwise` without a bootstrap."""
    if not (plan := result.study.analyses[name].bootstrap):
        return otherwise
    return (
        f"Its intervals are percentiles of {counted(plan.replicates, 'bootstrap replicate')} (seed {plan.seed}), in "
        f"each of which {units(result.study)} were given Poisson weights and every model was fitted again."
    )
