"""Studies of any size and any names, and a page read back as a browser would read it."""

import json
import re
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import polars as pl

import riskset

ODD = """</text></style><script>x=1</script><b a="1">$\\bad{$ & {{7*7}} 漢\x1b[31m"""
"""A name that means something to HTML, SVG, mathtext, jinja and terminals."""


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.source, self.pieces, self.tags, self.attributes = (folder / "report.html").read_text(), [], Counter(), []
        self.figures = {path.stem: path.read_text() for path in folder.glob("figures/*.svg")}
        self.feed(re.sub(r"(?s)<style.*?</style>", "", self.source))
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes
        self.pieces.append("" if tag in ("code", "b", "i") else " ")

    def handle_data(self, data):
        self.pieces.append(data)

    def between(self, start, end):
        return self.text.partition(start)[2].partition(end)[0]


def fitted(folder, content, table):
    """JSON is YAML."""
    (folder / "study.yaml").write_text(json.dumps(content, indent=1))
    return riskset.fit(folder / "study.yaml", table, out=folder / "out"), Page(folder / "out")


def ids(numbers):
    return pl.Series([f"PATIENT{number:05}" for number in numbers])


def periods(subjects=200, length=6, covariates=1, levels=("north", "south"), **changes):
    """A study and its data. Treatment starts once, and halves the hazard."""
    random, size = np.random.default_rng(1), subjects * length
    names = [f"x{at}" for at in range(covariates)]
    x = random.normal(size=(covariates, subjects, length))
    treated = np.maximum.accumulate(random.random((subjects, length)) < (1 + 0.5 * np.tanh(x[0])) / length, axis=1)
    died = random.random((subjects, length)) < 0.6 / length / (1 + treated)
    subject = np.repeat(np.arange(subjects), length)
    columns = {"id": ids(range(subjects)).gather(subject), "t": np.arange(size) % length}
    columns |= {"site": pl.Series(levels).gather(subject % len(levels)), "a": treated.ravel(), "y": died.ravel()}
    table = pl.DataFrame(columns | dict(zip(names, x.reshape(covariates, size), strict=True)))
    content = {
        "design": "person_periods",
        "data": {"subject": "id"},
        "timing": {"index": "t", "baseline": ["site"], "order": [names, "a", "y"]},
        "eligibility": {"decision": "lag(a, fill=0) == 0", "otherwise": 1},
        "treatment": {"column": "a", "model": " + ".join([*names, "site"]), "numerator": 1},
        "outcome": {"event": "y"},
        "regimes": {"never": 0, "always": 1},
        "analyses": {"msm": {"method": "pooled_logistic", "hazard": "a + t"}},
    }
    return content | changes, table.filter((np.cumsum(died, axis=1) - died).ravel() == 0)


def histories(states=("well", "ill", "dead"), groups=("f", "m"), subjects=200, **changes):
    """Each state leads to the next, or to the last."""
    random, rows, last = np.random.default_rng(2), [], len(states) - 1
    for subject, name in enumerate(ids(range(subjects))):
        state, time = 0, 0.0
        while state < last and time < 10:
            stop = min(time + random.exponential(8 / last), 10)
            to = state if stop == 10 else state + 1 if random.random() < 0.7 else last
            rows.append((name, time, stop, states[state], states[to], groups[subject % len(groups)]))
            state, time = to, stop
    moves = {state: list(dict.fromkeys([states[at + 1], states[-1]])) for at, state in enumerate(states[:-1])}
    content = {
        "design": "event_history",
        "data": {"subject": "id"},
        "timing": {"start": "start", "stop": "stop", "baseline": ["g"]},
        "states": {"from": "state", "to": "to", "transitions": moves},
        "analyses": {
            "curves": {"method": "aalen_johansen", "by": "g", "times": [2, 5, 8]},
            "rates": {"method": "intensities", "baseline": "weibull", "formula": "g"},
        },
    }
    return content | changes, pl.DataFrame(rows, ["id", "start", "stop", "state", "to", "g"], orient="row")


def visits(arms=("control", "drug"), outcome=0, subjects=120, **changes):
    random, week, subject = np.random.default_rng(3), np.tile(np.arange(4), subjects), np.repeat(range(subjects), 4)
    arm = subject % len(arms)
    y = random.normal(size=subjects)[subject] + random.normal(size=len(week)) - 0.35 * week * (arm > 0)
    table = pl.DataFrame({"id": ids(subject), "week": week, "arm": pl.Series(arms).gather(arm), "y": y})
    response = {"formula": "arm", "latent": False, "outcome": outcome}
    content = {
        "design": "visits",
        "data": {"subject": "id"},
        "timing": {"index": "week", "visits": [0, 1, 2, 3], "baseline": ["arm"]},
        "treatment": {"column": "arm", "levels": list(arms)},
        "outcome": {"value": "y"},
        "analyses": {"joint": {"method": "shared_parameter", "outcome": "arm * week", "response": response}},
    }
    return content | changes, table.filter(week < random.geometric(0.15, subjects)[subject])
