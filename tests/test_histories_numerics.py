"""The kernels of event histories, against closed forms and numerical derivatives."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.linalg import expm
from scipy.stats import chi2

from riskset.models import proportional
from riskset.numerics import markov, renewal, selection, timeline
from riskset.numerics.hazards import Gompertz, Piecewise, Weibull

ENDS = [(0, 1), (0, 2), (1, 0), (1, 2)]
RATES = np.array([0.4, 0.1, 0.7, 0.3])
START = np.array([1.0, 0, 0])


def slopes(function, at, step=1e-6):
    return np.array([(function(at + move) - function(at - move)) / (2 * step) for move in np.eye(len(at)) * step])


@pytest.mark.parametrize(
    ("hazard", "b"),
    [
        (Piecewise(np.array([1.0, 2.0]), np.ones(3, bool)), [0.1, -1, 0.5]),
        *((Weibull(2.0), [0.2, shape]) for shape in (-0.5, 1.2)),
        *((Gompertz(2.0, 1.5), [0.2, shape]) for shape in (-2, 0, 1e-9, 0.03, 1)),
    ],
)
def test_a_hazard_integrates_to_its_area_and_has_its_derivatives(hazard, b):
    b, start, stop, weights = np.array(b), np.array([0, 0.5, 2.4]), np.array([1.5, 3, 2.41]), np.array([1, 2, 3])
    height = lambda t: np.exp(hazard.log_height(b, np.array([t])).value[0])  # noqa: E731
    areas = [quad(height, low, high, points=[1, 2])[0] for low, high in zip(start, stop, strict=True)]
    np.testing.assert_allclose(hazard.area(b, start, stop).value, areas, rtol=1e-7)
    for terms in (lambda b: hazard.area(b, start, stop), lambda b: hazard.log_height(b, stop)):
        np.testing.assert_allclose(terms(b).gradient, slopes(lambda b, f=terms: f(b).value, b), 1e-6, 1e-8)
        np.testing.assert_allclose(
            terms(b).curvature(weights), slopes(lambda b, f=terms: f(b).gradient @ weights, b), 1e-6, 1e-8
        )
    np.testing.assert_allclose(hazard.reported(b)[1], slopes(lambda b: hazard.reported(b)[0], b).T, 1e-6, 1e-8)


@pytest.mark.parametrize("solver", [markov, renewal])
def test_both_clocks_give_the_matrix_exponential_for_constant_intensities(solver):
    edges = np.linspace(0, 5, 4097)
    outputs, _ = solver.occupancy(np.outer(RATES, np.diff(edges)), edges, ENDS, START, False, False)
    generator = markov.generators(RATES[:, None], ENDS, 3)[0]
    exact = expm(5 * np.block([[generator, np.eye(3)], [np.zeros((3, 6))]]))[0]
    np.testing.assert_allclose(outputs, exact, rtol=1e-6)


@pytest.mark.parametrize("jumps", [False, True])
@pytest.mark.parametrize("solver", [markov, renewal])
def test_derivatives_of_occupancy(solver, jumps):
    edges, increments = np.linspace(0, 5, 9), np.random.default_rng(1).uniform(0, 0.15, (4, 8))
    increments[:, 2] = 0
    solve = lambda x, derive=False: solver.occupancy(x.reshape(4, 8), edges, ENDS, START, jumps, derive)  # noqa: E731
    numerical = slopes(lambda x: solve(x)[0], increments.ravel(), 1e-4).T
    np.testing.assert_allclose(solve(increments, True)[1].reshape(6, -1), numerical, atol=5e-5)


def test_stays_that_add_up_to_the_horizon_end_within_it():
    # Half fall ill after 1, and half of those die 2 later, which is exactly at the horizon.
    edges, increments = np.linspace(0, 3, 8193), np.zeros((2, 8192))
    increments[[0, 1], np.searchsorted(edges, [1, 2]) - 1] = np.log(2)
    outputs, _ = renewal.occupancy(increments, edges, [(0, 1), (1, 2)], START, True, False)
    np.testing.assert_allclose(outputs[:3], [0.5, 0.25, 0.25], atol=1e-9)
    np.testing.assert_allclose(outputs[3:], [2, 1, 0], atol=3e-4)


def test_large_intensities_have_an_exponential():
    generators = markov.generators(np.outer(RATES, [0, 1e-9, 1, 300]), ENDS, 3)
    np.testing.assert_allclose(markov.exponential(generators), expm(generators), atol=1e-11)


def test_the_probability_of_selection_on_a_reversible_graph():
    shapes, wanted = np.array([0.3, -0.2, 0.1, 0.4]), np.array([1.0, 1, 0])
    forward = lambda t, p: p @ markov.generators((RATES * np.exp(shapes * t))[:, None], ENDS, 3)[0]  # noqa: E731
    exact = solve_ivp(forward, (0, 6), START, rtol=1e-11, atol=1e-13).y[:, -1] @ wanted
    halves = np.diff((RATES / shapes)[:, None] * np.exp(np.outer(shapes, np.linspace(0, 6, 129))))[:, :, None]
    value, _ = selection.log_probability(selection.fourth_order(halves), ENDS, START[:, None], wanted)
    assert value[0] == pytest.approx(np.log(exact), abs=1e-6)
    steps = np.outer(RATES, [0.1, 3]).ravel()
    solve = lambda x: selection.log_probability(x.reshape(4, 2, 1), ENDS, START[:, None], wanted)  # noqa: E731
    np.testing.assert_allclose(solve(steps)[1].ravel(), slopes(lambda x: solve(x)[0][0], steps), atol=1e-7)


def test_times_that_differ_by_rounding_are_one():
    assert timeline.distinct([np.array([0.1 + 0.2, 1]), np.array([0.3, 1 + 1e-6])]).tolist() == [0.3, 1, 1 + 1e-6]
    grid, times = np.arange(1, 9001) / 10, np.random.default_rng(0).integers(0, 9000, 50_000)
    assert (timeline.reached(grid, times * 0.1) == times).all()
    assert timeline.round_times(61.1, 100.6, 6).tolist() == [70, 80, 90, 100]
    assert timeline.round_times(0, 0.6, 6).tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]


@pytest.mark.parametrize("df", [1, 2, 3, 8, 51])
def test_the_tail_of_chi_squared(df):
    for statistic in (0, 0.5, 7, 90):
        assert proportional.Test(statistic, df).p == pytest.approx(chi2.sf(statistic, df), rel=1e-9)
