"""The denominators of treatment within each level of the treatment model's factors."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from riskset.cohort.periods.cohort import Counts, count_sets, decision_sets, flags_of
from riskset.cohort.periods.columns import REACHED
from riskset.language.evaluate import Evaluator
from riskset.language.formula import MAX_COLUMNS, input_of, too_wide
from riskset.language.syntax import Call, Node
from riskset.language.values import is_text
from riskset.spec.periods.study import PeriodStudy

FactorCounts = dict[tuple[str, Any], Counts]
"""By factor and level. Each count is a single number."""


def candidates(study: PeriodStudy) -> dict[Node, bool]:
    """The treatment model's inputs other than time and ids, and whether each is a factor even if it holds numbers."""
    treatment = study.treatment
    atoms = treatment.model.atoms if treatment.model else ()
    declared = {input_of(atom) for atom in atoms if isinstance(atom, Call) and atom.function == "factor"}
    by = [treatment.by] if treatment.by else []
    columns = {node: study.scope.columns(node) for node in [*map(input_of, atoms), *by]}
    inputs = (node for node, x in columns.items() if x != [study.timing.index] and study.data.subject not in x)
    return {node: node in declared or node in by for node in inputs}


def count_factors(values: Evaluator, study: PeriodStudy, inputs: dict[Node, bool]) -> FactorCounts:
    factors = [node for node, declared in inputs.items() if declared or is_text(values(node))]
    flags = flags_of(values.frame, decision_sets(study)) if factors else {}
    counts: FactorCounts = {}
    for node in factors:
        levels, codes = numbered_levels(values(node), values.frame[REACHED], node)
        found = count_sets(flags, codes, len(levels) + 1)
        counts |= {(node.text, level): {key: x[at] for key, x in found.items()} for at, level in enumerate(levels)}
    return counts


def require_few_levels(counts: FactorCounts, inputs: dict[Node, bool]) -> None:
    levels = Counter(factor for factor, _ in counts)
    if node := next((node for node in inputs if levels[node.text] > MAX_COLUMNS), None):
        raise too_wide(node)


def numbered_levels(values: pl.Series, rows: pl.Series, node: Node) -> tuple[list[Any], pl.Series]:
    """The levels that some rows have, and every row's number among them; any other value comes after the last."""
    if values.dtype in (pl.Categorical, pl.Enum):
        # Their codes are small whole numbers, for which a table is much faster than hashing.
        physical = values.to_physical()
        top = np.max(physical.drop_nulls().to_numpy(), initial=0) + np.intp(1)
        codes = (physical.cast(pl.Int64).fill_null(top) if values.has_nulls() else physical).to_numpy()
        present = np.flatnonzero(np.bincount(codes if rows.all() else codes[rows.to_numpy()], minlength=top)[:top])
        levels, numbers = pl.Series(present, dtype=physical.dtype).cat.to(values.dtype), np.full(top + 1, len(present))
        numbers[present] = np.arange(len(present))
        found = pl.Series(numbers.take(codes))
    else:
        levels = values.filter(rows).drop_nulls().unique()
        found = values.replace_strict(levels, range(len(levels)), default=len(levels), return_dtype=pl.Int32)
    if len(levels) > MAX_COLUMNS:
        raise too_wide(node)
    return levels.to_list(), found
