"""The lines of a draft for each design. What the data cannot show is left empty, so the study will not load."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from riskset.drafts.profile import Column, Profile, named

_INDEX = "period|month|week|visit|wave|quarter|cycle|day|year | t|k|time|fuptime | .*(period|month|week|visit|time).*"
_TREATMENT = "treatment|treated|treat|trt|tx|arm | a|exposure|exposed|therapy|drug | .*(treat|therap).*"
_EVENT = "event|died|death|dead | outcome|y|status | .*(event|death).*"
_CENSORING = "(c|.*censor.*|cens|drop_?out|dropped|lost.*|ltfu)"
_VALUE = "outcome|y|score|response | .*(outcome|score).*"
_START = "t?_?start|from_time|t0 | .*_(start|from)|start_.* | entry|.*entry.*"
_STOP = "t?_?stop|end|to_time|t1 | .*_(stop|to|end)|(stop|end)_.* | exit|.*exit.* | time|futime"
_FROM = "from|from_state|state_from|state"
_TO = "to|to_state|state_to|next_state | status|event|died|death|dead|cens"


def likely_design(data: Profile) -> str:
    names, columns = [column.name for column in data.columns], data.columns
    if data.families():
        return "person_periods"
    if data.rows == data.subjects or (named(_STOP.rpartition(" | ")[0], names) and not _index(data, by_name=True)):
        return "event_history"
    # A lone indicator under a treatment that never changes is an outcome that is measured at each visit.
    flags = [column.name for column in columns if column.varies and column.is_indicator]
    measured = len(flags) == 1 and named(_VALUE, flags) and named(_TREATMENT, _baseline(data))
    return "person_periods" if flags and not measured else "visits"


def person_periods(data: Profile) -> Iterator[str]:
    families, index = data.families(), _index(data)
    yield from _wide(families)
    varying = [*families, *(x.name for x in data.columns if x.varies and x.name != index)]
    flags = [*families, *(x.name for x in data.columns if x.varies and x.is_indicator and x.name != index)]
    treatment = named(_TREATMENT, flags) or named(_TREATMENT, varying)
    event = named(_EVENT, [name for name in flags if name != treatment])
    censoring = [name for name in flags if name not in (treatment, event) and named(_CENSORING, [name])]
    yield from _timing_of_periods(data, index)
    yield from (f"  step: {x.step}" for x in data.columns if x.name == index and x.step > 1)
    yield "  order:  # FILL IN: what happens within one period, first to last"
    yield f"  # These change over time (the list is alphabetical): {_listed(_sorted(varying))}"
    yield "  # List those that the study needs. Things measured together go in an inner list, as in [[a, b], c, d]."
    if dates := [x.name for x in data.columns if x.varies and x.is_date]:
        yield f"  # measured_at: {{column: its timestamp}} has `order` audited against dates: {_listed(dates)}"
    yield f"\n# Likely indicators: {_listed(flags)}"
    yield "treatment:"
    yield _guess("column", treatment, "the column that records treatment")
    levels = next((x.values for x in data.columns if x.name == treatment and not x.is_indicator), None)
    if levels:
        yield f"  levels: {_listed(levels, numbers=True)}  # put the reference first"
    time, given = _expression("period" if families else index or "TIME"), _expression(treatment or "TREATMENT")
    yield f"  # model: the confounders of each decision, as in {scalar(f'age + sex + ns({time}, df=3)')}"
    yield "\n# If treatment goes on once it has started, there is no decision after that:"
    yield f"# eligibility:\n#   decision: {scalar(f'lag({given}, fill=0) == 0')}\n#   otherwise: 1\n"
    yield "censoring:  # columns that are 1 when follow-up ends; give each a `model` to weight for it"
    yield from (f"  {scalar(name)}: {{}}  # guessed from its name" for name in censoring)
    yield "outcome:"
    yield (
        _guess("event", event, "")
        if event
        else "  # event: the column that is 1 at the event; or `value`, a measurement"
    )
    yield "  # competing: a column that is 1 at an event that rules this one out"
    regimes = [f"{scalar(f'always_{x}')}: {scalar(_level(x))}" for x in levels] if levels else ["never: 0", "always: 1"]
    yield f"\n# An analysis needs `treatment.model`.\n# regimes: {{{', '.join(regimes)}}}"
    yield "# analyses:\n#   risks: {method: ipw}"


def visits(data: Profile) -> Iterator[str]:
    families, index = data.families(), _index(data)
    yield from _wide(families)
    yield from _timing_of_periods(data, index)
    if times := next((x.values for x in data.columns if x.name == index), None):
        yield f"  visits: {_listed(times, numbers=True)}  # the times in the data: keep only the scheduled ones"
    else:
        yield "  visits:  # FILL IN: the scheduled times, as in [0, 1, 3, 6]"
    measures = [*families, *(x.name for x in data.columns if _is_measure(x) and x.name != index)]
    fixed = _baseline(data)
    arm = fixed[0] if len(fixed) == 1 else named(_TREATMENT, fixed)
    yield "\ntreatment:"
    yield _guess("column", arm, f"the baseline column that records treatment{_perhaps(fixed)}")
    yield "outcome:"
    outcome = measures[0] if len(measures) == 1 else named(_VALUE, measures)
    yield _guess("value", outcome, f"the measurement{_perhaps(measures)}")
    arm, time = _expression(arm or "TREATMENT"), _expression("period" if families else index or "TIME")
    binary = any(x.name == outcome and x.is_indicator for x in data.columns)
    shared = ["#     family: binomial"] if binary else []
    shared.append(f"#     latent: {{effects: {'1' if binary else scalar(f'1 + {time}')}}}")
    yield "\n# analyses:\n#   joint:\n#     method: shared_parameter"
    yield from (f"#     outcome: {scalar(f'{arm} * {time}')}", *shared)
    yield f"#     response: {{formula: {scalar(f'{arm} + {time}')}}}"
    yield "#   patterns:\n#     method: pattern_mixture"
    yield from (f"#     outcome: {scalar(f'{arm} * {time} * dropped')}", *shared)


def event_history(data: Profile) -> Iterator[str]:
    by_name = {column.name: column for column in data.columns}
    few = [column.name for column in data.columns if column.values is not None and not column.is_date]
    source, target = named(_FROM, few), named(_TO, few)
    times = [x.name for x in data.columns if (x.is_number or x.is_date) and x.name not in (source, target)]
    start = named(_START, times)
    stop = named(_STOP, [name for name in times if name != start])
    covariates = [column for column in data.columns if column.name not in (start, stop, source, target)]
    yield "\ntiming:  # each row is a spell (start, stop]"
    if start or data.rows > data.subjects:
        yield _guess("start", start and _expression(start), f"when the spell starts{_perhaps(times)}")
    yield _guess("stop", stop and _expression(stop), f"when the spell stops{_perhaps(times)}")
    if stop and by_name[stop].is_date:
        yield "  origin:  # FILL IN: the date from which time is counted\n  unit:  # FILL IN: days or years"
    yield f"  baseline: {_listed(x.name for x in covariates if not x.varies)}  # constant; remove any known only later"
    changing = _listed(column.name for column in covariates if column.varies)
    if data.rows > data.subjects:
        yield f"  # spell: those of these that are known when their spell starts: {changing}"
    yield "\nstates:"
    yield _guess("from", source, "") if source else "  initial:  # FILL IN: the state in which everyone starts"
    yield _guess("to", target, f"the column of the state entered at `stop`{_perhaps(few)}")
    if target and not source and by_name[target].values == ["0", "1"]:
        yield "  # If 1 is the event: use these two lines, with `initial: alive` and `transitions: {alive: [dead]}`."
        yield "  # censored: [0]\n  # labels: {1: dead}"
    else:
        yield "  # censored: values that mean no transition, as in [0]"
        yield "  # labels: names for the states' codes, as in {1: ill, 2: dead}"
    yield "  transitions:  # FILL IN: those that are possible, as in {healthy: [ill, dead], ill: [dead]}"
    if states := _states(by_name[name] for name in (source, target) if name):
        yield f"  # The data have: {_listed(states, numbers=True)}"
    yield "\n# analyses:\n#   rates: {method: intensities, baseline: constant}"


DRAFTS = {"person_periods": person_periods, "event_history": event_history, "visits": visits}


def scalar(text: str) -> str:
    """As YAML, and safe inside a comment."""
    plain = re.fullmatch(r"(?!(true|false|null)$)(\.\./|[a-z_]|1 \+ )([\w./-]| [+*] )*", text, re.IGNORECASE | re.ASCII)
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _expression(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w.]*", name, re.ASCII) else f"`{name}`"


def _level(value: str) -> str:
    """As an expression."""
    return value if re.fullmatch(r"-?\d+(\.\d+)?", value) else f'"{value}"' if "'" in value else f"'{value}'"


def _listed(names: Iterable[str], numbers: bool = False) -> str:
    return "[" + ", ".join(x if numbers and re.fullmatch(r"-?\d+(\.\d+)?", x) else scalar(x) for x in names) + "]"


def _sorted(names: Iterable[str]) -> list[str]:
    return sorted(names, key=str.casefold)


def _states(columns: Iterable[Column]) -> list[str]:
    return _sorted({value for column in columns for value in column.values or ()})


def _is_measure(column: Column) -> bool:
    return column.varies and (column.is_number or column.is_indicator)


def _perhaps(names: Sequence[str]) -> str:
    return f", perhaps one of {_listed(names)}" if names else ""


def _guess(key: str, name: str | None, wanted: str) -> str:
    return f"  {key}: {scalar(name)}  # a guess: check it" if name else f"  {key}:  # FILL IN: {wanted}"


def _index(data: Profile, by_name: bool = False) -> str | None:
    numbers = [column for column in data.columns if column.is_number and column.varies]
    keys = [column.name for column in numbers if column.is_key and column.step]
    if by_name:
        return named(_INDEX.partition(" | ")[0], keys)
    return named(_INDEX, keys) or named(_INDEX, [column.name for column in numbers]) or next(iter(keys), None)


def _baseline(data: Profile) -> list[str]:
    numbered = {name for members in data.families().values() for name in members}
    return [column.name for column in data.columns if not column.varies and column.name not in numbered]


def _wide(families: dict[str, list[str]]) -> Iterator[str]:
    if families:
        yield "  # Each list gives a column's sources in periods 0, 1, ..., with null where a period has none."
        yield "  # A name's number does not say which period it belongs to. Remove what is not repeated over time."
        yield "  # A column that is measured once, after baseline, belongs here too, as in score: [null, final_score]."
        yield "  wide:"
    for stem, members in families.items():
        yield f"    {scalar(stem)}:  # FILL IN, from {_listed(members)}"


def _timing_of_periods(data: Profile, index: str | None) -> Sequence[str]:
    if data.families():
        line = "  index: period  # the name of the new column that numbers the periods"
    else:
        line = _guess("index", index, "the column that numbers the periods")
    note = "constant within a subject; remove any that is known only later"
    return ["\ntiming:", line, f"  baseline: {_listed(_baseline(data))}  # {note}"]
