"""Every rule, by name."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, cast

from riskset.audit import rules
from riskset.audit.findings import Rule
from riskset.errors import Problem, suggest
from riskset.language.text import locate
from riskset.spec.study import Study

if TYPE_CHECKING:
    from riskset.spec.periods.study import PeriodStudy


@cache
def all_rules() -> dict[str, Rule]:
    modules = (import_module(f"{rules.__name__}.{module.name}") for module in iter_modules(rules.__path__))
    found = {value.name: value for module in modules for value in vars(module).values() if isinstance(value, Rule)}
    return dict(sorted(found.items()))


def severity_problems(study: Study) -> Iterator[Problem]:
    if study.design == "person_periods" and study.audit.severity:
        from riskset.audit.rules.msm import lowering_problems

        yield from lowering_problems(cast("PeriodStudy", study))
    for name, severity in study.audit.severity.items():
        if name not in all_rules():
            yield Problem(f"there is no rule `{name}`", suggest(name, all_rules()), locate(name))
        elif all_rules()[name].fixed and severity != "error":
            message = f"`{name}` cannot be lowered: no valid fit exists while it is broken"
            yield Problem(message, all_rules()[name].remedy, locate(name))
