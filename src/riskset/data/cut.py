"""Cutting a table into parts that hold whole clusters."""

from itertools import pairwise

import numpy as np
import polars as pl

from riskset.data.parts import Parts, Runner
from riskset.spec.data import Data

PART_ROWS = 1 << 18


def cut(table: pl.DataFrame, data: Data, runner: Runner) -> Parts[pl.DataFrame]:
    count = -(-table.height // PART_ROWS)
    if count <= 1:
        return Parts(runner, runner.store([table]))
    # A subject recorded in two clusters stays whole, so that the audit can say so.
    key = pl.col(data.cluster).first(ignore_nulls=True).over(data.subject) if data.cluster else pl.col(data.subject)
    keys = table.select(key).to_series()
    starts = keys.ne_missing(keys.shift()).arg_true()
    if keys.gather(starts).is_unique().all():
        edges = np.append(starts.to_numpy(), table.height)
        cuts = np.unique([0, *edges[np.searchsorted(edges, np.linspace(0, table.height, count + 1)[1:])]])
        return Parts(runner, runner.store(table[a:b] for a, b in pairwise(cuts.tolist())))
    buckets = table.with_columns((keys.hash() % count).alias("<bucket>"))
    return Parts(runner, runner.store(buckets.partition_by("<bucket>", include_key=False)))
