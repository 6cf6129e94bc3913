"""Subject weights. Sampling weights and bootstrap counts reach every estimator in this one form."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from math import exp, factorial

import numpy as np
import polars as pl

from riskset.data.parts import Parts
from riskset.language.layout import CLUSTER, FOLLOWED
from riskset.numerics.arrays import Array, add_runs
from riskset.spec.study import Study

_POISSON_CDF = np.cumsum([exp(-1) / factorial(k) for k in range(18)])


@dataclass(frozen=True)
class Units:
    """The subjects of one part, in the order of SUBJECT."""

    cluster: Array
    """Each subject's CLUSTER."""
    names: pl.Series
    """Each cluster's id, in any of the types of `data.ids`."""
    sampling: Array
    """Each subject's sampling weight. They average 1 over all parts."""
    counts: Array
    """How often each subject is in each resample, (resamples, subjects); one row of ones for the data as they are."""

    @property
    def clusters(self) -> int:
        return len(self.names)

    @cached_property
    def weights(self) -> Array:
        """(resamples, subjects)."""
        return self.counts * self.sampling

    def by_cluster(self, x: Array) -> Array:
        """From (..., subjects) to sums (..., clusters)."""
        if self.clusters == len(self.cluster):
            return x
        total = np.zeros((*x.shape[:-1], self.clusters))
        add_runs(total, x, self.cluster)
        return total


@dataclass(frozen=True)
class Sample:
    """The cohort's subjects as they are, or a batch of resamples of them."""

    units: Parts[Units]
    subjects: int
    clusters: int
    uniform: bool
    """Every weight is 1."""
    replicates: range | None = None

    @property
    def original(self) -> bool:
        """Only the original sample needs errors and diagnostics."""
        return self.replicates is None

    @property
    def size(self) -> int:
        return len(self.replicates or [0])

    @cached_property
    def keys(self) -> Parts[Array]:
        """A hash of each cluster's id that no library's version changes."""
        return self.units.derive(
            lambda units: np.frombuffer(b"".join(map(_digest, units.names.cast(pl.String))), "<u8")
        )

    def resampled(self, seed: int, replicates: range) -> "Sample":
        """Poisson(1) counts that depend on the seed, the replicate and the cluster's id, and on nothing else."""
        streams = np.frombuffer(b"".join(_digest(f"{seed}:{replicate}") for replicate in replicates), "<u8")

        def draw(units: Units, keys: Array) -> Units:
            uniform = _scramble(streams[:, None] ^ keys) / 2.0**64
            return replace(units, counts=np.searchsorted(_POISSON_CDF, uniform)[:, units.cluster].astype(float))

        return replace(self, units=self.units.derive(draw, self.keys), uniform=False, replicates=replicates)


def sample_of(rows: Parts[pl.DataFrame], study: Study) -> Sample:
    """The subjects of arranged parts, each of which has one row where FOLLOWED is 0."""
    weight, name = study.data.weight, study.data.cluster or study.data.subject

    def units_of(frame: pl.DataFrame) -> Units:
        sampling = (pl.col(weight) if weight else pl.lit(1)).cast(pl.Float64).alias("weight")
        first = frame.select(CLUSTER, sampling, name=name).filter(frame[FOLLOWED] == 0)
        names = first.filter(pl.col(CLUSTER).is_first_distinct())["name"]
        return Units(first[CLUSTER].to_numpy(), names, first["weight"].to_numpy(), np.ones((1, first.height)))

    units = rows.derive(units_of)
    subjects, clusters, total = units.total(lambda each: (len(each.cluster), each.clusters, each.sampling.sum()))
    if weight and total:
        units = units.derive(lambda each: replace(each, sampling=each.sampling * (subjects / total)))
    return Sample(units, subjects, clusters, uniform=not weight)


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()


def _scramble(x: Array) -> Array:
    """The finaliser of SplitMix64: each input bit flips each output bit half the time."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x
