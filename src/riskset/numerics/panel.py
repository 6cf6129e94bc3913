"""The data and the parameters of a shared-parameter model, as arrays whose last axis is the subject."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from riskset.numerics.arrays import Array, run_starts

BLOCK_CELLS = 1 << 14


@dataclass(frozen=True)
class Panel:
    """Some subjects at every scheduled visit."""

    subject: Array
    """Each one's number within the part."""
    arm: Array
    group: Array
    """Which latent covariance each one has."""
    x: Array
    """The outcome's columns, and then those of the latent mean, (columns, visits, n)."""
    z: Array
    """The latent effects' columns."""
    y: Array
    """0 where unseen, (visits, n)."""
    seen: Array
    v: Array
    """The response's columns."""
    w: Array
    """The latent mean's columns, as the response sees them."""
    sign: Array
    """1 for a response, -1 for a failure to respond, and 0 where the visit has no response factor."""

    @cached_property
    def hidden(self) -> Array:
        """The visits whose response factor needs an unseen outcome."""
        return np.asarray((self.sign != 0) & ~self.seen)

    @cached_property
    def gaps(self) -> tuple[Array, Array]:
        """An index of each subject's hidden visits, padded with other visits to the most that anyone has."""
        visits = np.argsort(~self.hidden, axis=0, kind="stable")[: self.hidden.sum(axis=0).max(initial=0)]
        return visits, np.arange(len(self.subject))

    @cached_property
    def distinct(self) -> tuple["Panel", Array]:
        """One of each set of subjects whose data are the same, and which of those stands for each subject."""
        data = np.vstack([getattr(self, each.name).reshape(-1, len(self.arm)) for each in fields(self)[1:]]).T.copy()
        _, first, which = np.unique(data.view(f"V{data[0].nbytes}").ravel(), return_index=True, return_inverse=True)
        return self.take(first), which

    @classmethod
    def joined(cls, panels: list["Panel"]) -> "Panel":
        return cls(*(np.concatenate([getattr(panel, each.name) for panel in panels], axis=-1) for each in fields(cls)))

    def take(self, subjects: Array) -> "Panel":
        return Panel(*(getattr(self, each.name).take(subjects, axis=-1) for each in fields(self)))

    def until(self, visit: int) -> "Panel":
        """A copy that ends with this visit."""
        cut = {
            name: getattr(self, name)[..., : visit + 1, :].copy() for name in ("x", "z", "y", "seen", "v", "w", "sign")
        }
        return replace(self, **cut)

    def blocks(self, by_gaps: bool) -> list["Panel"]:
        """Pieces that stay in cache. Those with few hidden visits need fewer dimensions, so they can be kept apart."""
        # With one effect, keeping them apart saves only padding, which in a small panel costs less than a block.
        by_gaps &= len(self.z) > 1 or 4 * self.y.size > BLOCK_CELLS
        kind = np.ceil(np.log(self.hidden.sum(axis=0) * by_gaps * 2 + 1) / np.log(3) - 1e-9)
        # Like subjects go together, so that a block has few distinct ones.
        order, length = (
            np.lexsort([*np.packbits(self.y > 0, axis=0), *np.packbits(self.seen, axis=0), self.arm, kind]),
            max(BLOCK_CELLS // len(self.y), 256),
        )
        runs = pairwise([*run_starts(kind[order]), len(order)])
        return [self.take(each) for a, b in runs for each in np.array_split(order[a:b], -((a - b) // length))]


@dataclass(frozen=True)
class Parameters:
    beta: Array
    gamma: Array
    """The end of beta, which is the latent mean's."""
    roots: Array
    """L, such that the latent effects are their mean plus L u, with u standard normal: (q, q, groups)."""
    sigma: float
    alpha: Array
    loading: Array
    """Lambda, the response's coefficients of the latent effects; 0 if the shape is `direct`."""
    kappa: Array
    """L'lambda, its coefficients of u: (q, groups)."""
    delta: Array
    """The response's coefficient of the current outcome, in each arm."""


@dataclass(frozen=True)
class Shape:
    """What theta holds: beta, each L's lower triangle, log sigma, alpha, lambda and delta, less what is absent."""

    gaussian: bool
    columns: int
    shifts: int
    effects: int
    groups: int
    centres: Array
    """Each arm's typical outcomes in the response's columns, (arms, columns). Theta holds alpha plus delta times
    these, which hardly moves with delta. A model of the outcome alone has no such columns."""
    shared: bool = False
    delta: Array | None = None
    """Its fixed values by arm, or None if it is estimated."""

    @property
    def responds(self) -> bool:
        return bool(self.centres.shape[1])

    @property
    def direct(self) -> bool:
        """Whether theta holds kappa in place of lambda, as it can when there is one L and no latent mean.

        As a latent variance nears 0, lambda runs off along a ridge that kappa crosses in a step.
        """
        return self.shared and self.groups == 1 and not self.shifts

    @cached_property
    def selects(self) -> bool:
        """Whether the response depends on the current outcome."""
        return self.responds and (self.delta is None or bool(self.delta.any()))

    @cached_property
    def triangle(self) -> tuple[Array, Array]:
        rows, columns = np.tril_indices(self.effects)
        return rows, columns

    @cached_property
    def slices(self) -> dict[str, slice]:
        sizes = {
            "beta": self.columns,
            "roots": self.groups * len(self.triangle[0]),
            "sigma": self.gaussian,
            "alpha": self.centres.shape[1],
            "loading": self.effects * self.shared,
            "delta": self.delta is None,
        }
        edges = pairwise(np.cumsum([0, *sizes.values()]).tolist())
        return {name: slice(*edge) for name, edge in zip(sizes, edges, strict=True)}

    @property
    def size(self) -> int:
        return int(self.slices["delta"].stop)

    def dimensions(self, gaps: int) -> int:
        """How many the integral needs for a subject with so many hidden visits."""
        gaps *= self.selects
        return min(self.effects, self.shared + gaps) if self.gaussian and gaps < 2 else self.effects

    def unpack(self, theta: Array) -> Parameters:
        beta, lower, log_sigma, alpha, loading, free = (theta[each] for each in self.slices.values())
        roots = np.zeros((self.effects, self.effects, self.groups))
        roots[self.triangle] = lower.reshape(-1, self.groups)
        delta = np.repeat(free, len(self.centres)) if self.delta is None else self.delta
        loading = loading if self.shared else np.zeros(self.effects)
        return Parameters(
            beta,
            beta[self.columns - self.shifts :],
            roots,
            np.exp(log_sigma.sum()),
            alpha - delta @ self.centres,
            loading * (not self.direct),
            loading[:, None] if self.direct else np.tensordot(loading, roots, 1),
            delta,
        )
