"""Rules about spells: their times, how one follows another, and entry."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Rule
from riskset.audit.rules.subjects import MISSING_KEY, VARYING_BASELINE, key_checks
from riskset.cohort.histories.columns import (
    AT_RISK,
    BEGIN,
    ELIGIBLE,
    ENTRY,
    HOLED,
    JUMPS,
    MOVE,
    SOURCE,
    START,
    STOP,
    TARGET,
    UNLISTED,
)
from riskset.errors import listing
from riskset.language.layout import OPENS, at_first_row, earlier, previous
from riskset.language.text import locate
from riskset.spec.histories.study import HistoryStudy

EMPTY_SPELL = Rule(
    "empty-spell",
    "error",
    detects="A spell stops no later than it starts, other than with a transition exactly at entry.",
    bias="It is in no risk set, so its transition would be lost, and the sickest subjects most often have one.",
    remedy="correct the times; if two things happened on one day, put them a fraction of a day apart",
    failing="id,start,stop,to\n1,0,5,ill\n1,5,5,dead",
    mended="id,start,stop,to\n1,0,4.5,ill\n1,4.5,5,dead",
    fixed=True,
)
OVERLAPPING_SPELLS = Rule(
    "overlapping-spells",
    "error",
    detects="A spell starts before the subject's previous one stops.",
    bias="The overlap is counted twice as time at risk, which lowers the rates.",
    remedy="start each spell where the last one stops, and remove repeated rows",
    failing="id,start,stop,to\n1,0,5,ill\n1,4,8,dead",
    mended="id,start,stop,to\n1,0,5,ill\n1,5,8,dead",
    fixed=True,
)
SPELL_GAP = Rule(
    "spell-gap",
    "warning",
    detects="A spell starts after the subject's previous one stops. The gap is not time at risk.",
    bias="If transitions during the gap would have been recorded, leaving it out raises the rates.",
    remedy="add a spell for the gap if the subject was under observation in it",
    failing="id,start,stop,to\n1,0,3,\n1,5,8,dead",
    mended="id,start,stop,to\n1,0,5,\n1,5,8,dead",
)
TELEPORT = Rule(
    "teleport",
    "error",
    detects="A spell starts, without a gap, in a state other than the one that the previous spell ended in.",
    bias="A transition took place that no row records, so its rate is understated.",
    remedy="record the transition in the earlier spell, or correct the state",
    failing="id,start,stop,from,to\n1,0,3,healthy,\n1,3,8,ill,dead",
    mended="id,start,stop,from,to\n1,0,3,healthy,ill\n1,3,8,ill,dead",
    fixed=True,
)
FORBIDDEN_TRANSITION = Rule(
    "forbidden-transition",
    "error",
    detects="A spell ends in a transition that `states.transitions` does not list.",
    bias="It would be taken for censoring, which overstates the risk of every other transition.",
    remedy="list it in `states.transitions`, or the code in `states.labels` or `states.censored`",
    failing="transitions: {healthy: [ill, dead], ill: [dead]}   # but some recover",
    mended="transitions: {healthy: [ill, dead], ill: [healthy, dead]}",
    fixed=True,
)
UNKNOWN_STATE = Rule(
    "unknown-state",
    "error",
    detects="A spell is in a state that `states.transitions` does not name.",
    bias="Its time and its transition would belong to no risk set.",
    remedy="name the state in `states.transitions`, or the code in `states.labels`",
    failing="id,start,stop,from,to\n1,0,3,helthy,ill",
    mended="id,start,stop,from,to\n1,0,3,healthy,ill",
    fixed=True,
)
AFTER_ABSORBING = Rule(
    "after-absorbing",
    "error",
    detects="A subject has a spell after entering a state that cannot be left.",
    bias="Either the transition or the later spell is wrong. Other tools would count time at risk after death.",
    remedy="remove the later spells, or list the transitions out of that state; give a recurrence its own state",
    failing="id,start,stop,from,to\n1,0,3,ill,dead\n1,3,8,dead,",
    mended="id,start,stop,from,to\n1,0,3,ill,dead",
    fixed=True,
)
EVENT_AT_ENTRY = Rule(
    "event-at-entry",
    "error",
    detects="A transition falls exactly on the subject's entry, and the study does not say how to treat it.",
    bias="It has no time at risk behind it. Often it is why the subject entered, so counting it raises the rate.",
    remedy="set `timing.event_at_entry: exclude`, or move entry earlier if the subject was already at risk",
    failing="timing: {start: t0, stop: t1, entry: enrolled}   # some fall ill on the day they enrol",
    mended="timing: {start: t0, stop: t1, entry: enrolled, event_at_entry: exclude}",
    fixed=True,
)
BEFORE_ENTRY = Rule(
    "before-entry",
    "note",
    detects="A spell starts before the subject's entry. It is cut there, or left out.",
    bias="Nobody who died before entry is in the data, so counting that time would lower the rates.",
    remedy="nothing needs mending; the table of person-time shows how much is left out",
    failing="id,start,stop,entry,to\n1,0,8,3,dead",
    mended="id,start,stop,entry,to\n1,3,8,3,dead",
)
NEGATIVE_TIME = Rule(
    "negative-time",
    "error",
    detects="A subject is at risk before time 0.",
    bias="Baselines and curves begin at 0, so that time and its transitions would be lost.",
    remedy="count time from an earlier origin, or set `timing.entry` to the origin to leave that time out",
    failing="id,start,stop,to\n1,-2,8,dead",
    mended="id,start,stop,to\n1,0,10,dead",
    fixed=True,
)

_START, _STOP, _ENTRY, _SOURCE, _TARGET = map(pl.col, (START, STOP, ENTRY, SOURCE, TARGET))
AT_ENTRY = JUMPS & (_STOP == _ENTRY) & (_START <= _STOP)


def time_checks(study: HistoryStudy) -> list[Check]:
    """On all rows."""
    timing = study.timing
    needs = f", or `{timing.origin.text}` is" if timing.origin else ""
    return [
        *key_checks(study),
        *(
            Check(MISSING_KEY, pl.col(name).is_null(), f"`{node.text}` is empty or not finite{needs}", node.location)
            for name, node in ((START, timing.start), (STOP, timing.stop), (ENTRY, timing.entry))
            if node
        ),
    ]


def spell_checks(study: HistoryStudy, unknown: set[str]) -> Iterator[Check]:
    """On the usable rows. `unknown` holds the cells that name no state."""
    for check in (*_sequence_checks(study, unknown), *_entry_checks(study)):
        yield replace(check, broken=ELIGIBLE & check.broken.fill_null(False))


def _sequence_checks(study: HistoryStudy, unknown: set[str]) -> Iterator[Check]:
    """Each rule leaves alone the rows that an earlier one explains."""
    states, timing = study.states, study.timing
    start, listed = (timing.start or timing.stop).location, study.locate("states", "transitions")
    empty = (_STOP <= _START) & ~AT_ENTRY
    follows = ~OPENS & ~empty & ~empty.shift(fill_value=False)
    overlaps, gap = follows & (_STOP.shift() > _START), follows & (_STOP.shift() < _START)
    yield Check(
        EMPTY_SPELL, empty, "spells stop no later than they start", timing.stop.location, screen=_STOP <= _START
    )
    breaks = ~OPENS & (_STOP.shift() != _START)
    remedy = "" if timing.start else "set `timing.start`, which only data with one row per subject can do without"
    yield Check(
        OVERLAPPING_SPELLS, overlaps, "spells start before the previous one stops", start, remedy, screen=breaks
    )
    yield Check(SPELL_GAP, gap & ~pl.col(HOLED), "spells start after the previous one stops", start, screen=breaks)

    ordered = ~(empty | overlaps)
    absorbed = earlier(states.transient <= _TARGET) | (gap & (states.transient <= _SOURCE))
    ended = (states.transient <= _SOURCE) | ~OPENS & (_TARGET.shift() >= states.transient)
    yield Check(AFTER_ABSORBING, ordered & absorbed, "spells come after an absorbing state", listed, screen=ended)
    codes = f" (no state is called {listing(sorted(unknown), most=5)})" if unknown else ""
    trusted = ~absorbed & (_SOURCE >= 0)
    if states.source:
        place, inherited = locate(states.source), previous(_TARGET) == UNLISTED
        yield Check(MISSING_KEY, _SOURCE.is_null(), f"`{states.source}` is empty", place)
        unnamed = (_SOURCE == UNLISTED) & ~absorbed & ~inherited.fill_null(False)
        yield Check(
            UNKNOWN_STATE, unnamed, f"spells are in a state that is not listed{codes}", place, screen=_SOURCE < 0
        )
        teleports = (follows & (_STOP.shift() == _START) & (_TARGET.shift() != _SOURCE) & ~inherited).fill_null(False)
        yield Check(
            TELEPORT,
            trusted & teleports,
            "spells start in a state that the previous one did not end in",
            place,
            screen=~OPENS & (_TARGET.shift() != _SOURCE),
        )
        trusted &= ~teleports
    else:
        trusted &= ordered & ~pl.col(HOLED)
    unlisted = pl.col(MOVE) == UNLISTED
    yield Check(
        FORBIDDEN_TRANSITION,
        trusted & unlisted,
        f"spells end in a transition that is not listed{codes}",
        listed,
        screen=unlisted,
    )


def _entry_checks(study: HistoryStudy) -> Iterator[Check]:
    timing = study.timing
    place = (timing.entry or timing.start or timing.stop).location
    if timing.entry:
        message = f"`{timing.entry.text}` changes within a subject"
        yield Check(
            VARYING_BASELINE, at_first_row(_ENTRY) != _ENTRY, message, place, "give each subject one entry", fixed=True
        )
    refused = AT_ENTRY & (timing.event_at_entry == "error")
    yield Check(EVENT_AT_ENTRY, refused, "transitions fall exactly on entry", place)
    early = (_START < _ENTRY) & (timing.entry is not None)
    yield Check(BEFORE_ENTRY, early, "spells start before entry, and are cut or left out", place)
    yield Check(NEGATIVE_TIME, pl.col(AT_RISK) & (pl.col(BEGIN) < 0), "spells are at risk before time 0", place)
