"""What a regime prescribes, who follows it, and the path of treatments that it gives. All estimators share it."""

import polars as pl

from riskset.cohort.periods.columns import LEVEL, PERIOD, REACHED, RECORDED, UNRECORDED, follows, free, unknown
from riskset.cohort.periods.treatment import evaluate_level, run_forward, with_levels
from riskset.language import history
from riskset.language.evaluate import Evaluator
from riskset.language.layout import earlier, previous, so_far_in
from riskset.spec.periods.sections import RegimeRule, nodes_of
from riskset.spec.periods.study import PeriodStudy

_FREE = "<free>"


def adherence(values: Evaluator, study: PeriodStudy, name: str) -> pl.DataFrame:
    """The `follows`, `free` and `unknown` columns of a regime.

    Until a subject deviates, the path's history is the recorded one, so one evaluation on the record is enough.
    """
    level, is_free = _prescription(values, study, name)
    treated = pl.col(REACHED) & ~pl.col(UNRECORDED)
    deviated = so_far_in(values.frame, treated & pl.col(LEVEL).ne_missing(level))
    frame = values.frame.hstack([(~deviated).alias(follows(name))])
    undefined = treated & pl.lit(level.is_null()) & previous(pl.col(follows(name)), True)
    return frame.select(follows(name), is_free.alias(free(name)), undefined.alias(unknown(name)))


def on_path(frame: pl.DataFrame, study: PeriodStudy, name: str) -> pl.DataFrame:
    """The table with every treatment from `start` on replaced by the regime's. Covariates stay as recorded."""

    def rule(rows: pl.DataFrame) -> pl.Series:
        return _prescription(Evaluator(rows, study.scope), study, name)[0]

    regime, followed = study.regimes[name], frame[PERIOD] >= 0
    guess = with_levels(frame, rule(frame).zip_with(followed, frame[LEVEL]), study)
    recursive = study.reads_treatment(study.decision, study.otherwise, *nodes_of(regime))
    return run_forward(guess, study, followed, rule) if recursive else guess


def _prescription(values: Evaluator, study: PeriodStudy, name: str) -> list[pl.Series]:
    """Each row's level under the regime, given the earlier treatments in the table, and whether it is free."""
    regime, period = study.regimes[name], pl.col(PERIOD)
    is_free = pl.lit(False)
    if isinstance(regime, RegimeRule):
        wanted, is_free = _by_rule(values, study, regime)
    elif isinstance(regime, list):
        wanted = pl.coalesce(
            pl.when(period.is_in([at for at, each in enumerate(regime) if each == node])).then(
                pl.lit(evaluate_level(values, node, study))
            )
            for node in dict.fromkeys(regime)
        )
    else:
        wanted = pl.lit(evaluate_level(values, regime, study))
    if study.eligibility.decision:
        decides, otherwise = pl.lit(values.truth(study.decision)), evaluate_level(values, study.otherwise, study)
        wanted = pl.when(decides).then(wanted).when(~decides).then(pl.lit(otherwise))
    frame = values.frame.with_columns(is_free.alias(_FREE))
    level = pl.when(_FREE).then(pl.coalesce(RECORDED, wanted)).when(~pl.col(_FREE)).then(wanted)
    return frame.select(level.cast(pl.Int8).alias(LEVEL), pl.col(_FREE).fill_null(False)).get_columns()


def _by_rule(values: Evaluator, study: PeriodStudy, rule: RegimeRule) -> tuple[pl.Expr, pl.Expr]:
    wanted = pl.lit(evaluate_level(values, rule.treat, study)) if rule.treat else pl.lit(1, pl.Int8)
    is_free = pl.lit(values.truth(rule.free_when)) if rule.free_when else pl.lit(False)
    if not rule.start_when:
        return wanted, is_free
    holds = pl.lit(values.truth(rule.start_when)) & (pl.col(PERIOD) >= 0)
    due = pl.lit(values.frame.select(history.ever(holds)).to_series())
    if rule.grace:
        waiting = due & ~previous(due, False, rule.grace) & ~earlier(due & (pl.col(LEVEL) > 0))
        is_free |= waiting & pl.lit(values.truth(study.decision))
    return pl.when(due).then(wanted).when(~due).then(0), is_free
