"""From one row per subject to one per subject and period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.data.cut import stacked
from riskset.errors import InputError
from riskset.spec.study import Study


@dataclass(frozen=True)
class Wide:
    index: str
    times: Sequence[float]
    families: Mapping[str, Sequence[str | None]]

    @classmethod
    def of(cls, study: Study) -> "Wide | None":
        if not study.data.wide:
            return None
        timing, place = getattr(study, "timing", None), study.locate("data", "wide")
        index, periods = getattr(timing, "index", None), len(next(iter(study.data.wide.values())))
        if index is None:
            raise InputError.of(f"the design `{study.design}` has no periods", "remove `data.wide`", place)
        if fixed := {index, study.data.subject, study.data.cluster} & study.data.wide.keys():
            raise InputError.of(f"`{fixed.pop()}` cannot be in `data.wide`", "remove it from there", place)
        if len(times := getattr(timing, "visits", range(periods))) != periods:
            remedy = "give each list one column for each of `timing.visits`"
            raise InputError.of(f"`data.wide` has {periods} periods, but there are {len(times)} visits", remedy, place)
        return cls(index, times, study.data.wide)

    def lengthened(self, names: Sequence[str], frame: pl.DataFrame) -> pl.DataFrame:
        """The columns in `names`. Each row keeps the number of the row that it came from."""
        periods = len(self.times)
        rows, period = np.divmod(np.arange(frame.height * periods, dtype=np.uint32), periods)
        times = pl.Series(np.asarray(self.times, float))

        def column(name: str) -> pl.Series:
            if name == self.index:
                return (times.cast(pl.Int64).shrink_dtype() if (times == times.floor()).all() else times).gather(period)
            if name not in self.families:
                return frame[name].gather(rows)
            empty = frame[next(filter(None, self.families[name]))].clear(frame.height)
            members = ((frame[each] if each else empty).to_frame(name) for each in self.families[name])
            return stacked(*members).to_series().gather(period * frame.height + rows)

        return pl.DataFrame({str(name): column(name) for name in names})
