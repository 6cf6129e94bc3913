"""State probabilities when each intensity depends on the time since the state was entered.

The entries into each state satisfy a renewal equation, E = start + E * f, with f the density of each transition
over a stay. On an even grid that is a convolution, which a Fourier transform turns into one small linear system per
frequency. Shapes are as in `markov`.
"""

import numpy as np

from riskset.numerics.arrays import Array, ratio
from riskset.numerics.markov import Ends, incidence
from riskset.numerics.timeline import running

_WRAPPED = 1e-13
"""The transform is damped so that this share of what lies beyond its length wraps around."""


def occupancy(
    increments: Array, edges: Array, ends: Ends, start: Array, jumps: bool, derive: bool
) -> tuple[Array, Array | None]:
    """As `markov.occupancy`, for evenly spaced edges that count from entry into a state."""
    cells, width = increments.shape[1], edges[1] - edges[0]
    (sources, targets), signs = np.transpose(ends), incidence(ends, len(start))
    rivals = (sources[:, None] == sources).astype(float)
    total = rivals @ increments
    staying, share = np.exp(-running(total)[:, :-1]), ratio(-np.expm1(-total), total, 1)
    mass = staying * share * increments

    length = 4 * cells
    damping = _WRAPPED ** (np.arange(cells + 1) / length)
    lag = damping[1] * np.exp(-2j * np.pi * np.arange(length // 2 + 1) / length)

    def untransformed(x: Array) -> Array:
        values: Array = np.fft.irfft(x, length)[..., : cells + 1] / damping
        return values

    # A jump is moved to its cell's start, so that stays which add up to exactly the horizon end within it.
    placed = np.ones(1) if jumps else (1 + lag) / 2
    # What has happened by each edge, and the integral of that.
    by_now = np.array([np.ones_like(lag), width * (1 + lag) / 2 / (1 - lag)])[:, None] * lag / (1 - lag)
    density = np.fft.rfft(mass * damping[:-1], length)
    kernel = np.zeros((len(lag), len(start), len(start)), complex)
    kernel[:, sources, targets] = (density * placed).T
    visits = np.linalg.inv(np.eye(len(start)) - kernel)[:, :, sources]
    # The net flow into each state (last axis) that follows an entry into each state.
    flows = visits * density.T[:, None] @ signs
    moved = untransformed(by_now * (start @ flows).T)[..., -1]
    outputs = (moved + np.outer([1, cells * width], start)).ravel()
    if not derive:
        return outputs, None

    slopes = np.empty((len(outputs), *increments.shape))
    for at, entries in enumerate((start @ visits).T):
        effect = entries * (signs[at, :, None] + placed * flows[:, targets[at]].T)
        slopes[:, at] = untransformed(by_now * effect).reshape(len(outputs), -1)[:, :0:-1]
    bend = np.where(total < 1e-6, -0.5, ratio(np.exp(-total) - share, total, 0))
    later = running(rivals @ (slopes * mass))
    direct = staying * (slopes * share + bend * (rivals @ (slopes * increments)))
    return outputs, direct - (later[..., -1:] - later[..., 1:])
