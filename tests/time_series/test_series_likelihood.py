"""A recursion's likelihood and derivatives, against formulas that need no recursion."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy import linalg, stats

import mlesim
from benchmarks.calibration.composed import series
from mlesim.compiler.recursion import scans
from mlesim.distributions import ColumnSamples

X = np.array([0.4, -1.3, 2.2, 0.1, -0.6, 1.7, 0.9])
GARCH = [0.2, 0.15, 0.7]


def likelihood(model, x=X):
    model = model.prepared()
    return model.likelihood(model.read(x))


def loglik(model, theta, x=X):
    return likelihood(model, x).value(model.at(theta)[1][:, None])[0]


def garch_with(**changes):
    functions = {
        "initial": lambda omega, alpha, beta: omega / (1 - alpha - beta),
        "logpdf": lambda x, state: series.normal_logpdf(x, 0, state),
        "update": lambda x, state, omega, alpha, beta: omega + alpha * x**2 + beta * state,
    }
    return mlesim.TimeSeriesModel(**functions | changes, params=series.garch.declared)


def exact_garch(omega, alpha, beta):
    variance, total = omega / (1 - alpha - beta), 0
    for x in map(mpmath.mpf, X):
        total -= (mpmath.log(2 * mpmath.pi * variance) + x**2 / variance) / 2
        variance = omega + alpha * x**2 + beta * variance
    return total


def exact_derivatives():
    def derivative(*places):
        return float(mpmath.diff(exact_garch, GARCH, np.bincount(places, minlength=3).tolist()))

    hessian = [[derivative(j, k) for k in range(3)] for j in range(3)]
    return float(exact_garch(*GARCH)), np.array([*map(derivative, range(3))]), np.array(hessian)


def untraceable(x):
    return np.interp(x, [-99, 99], [-99, 99])


def test_arma_by_its_innovations_is_the_multivariate_normal():
    phi, theta, sigma2 = 0.6, -0.3, 1.7
    lag_one = (1 + phi * theta) * (phi + theta)
    covariances = np.r_[1 + 2 * phi * theta + theta**2, lag_one * phi ** np.arange(len(X) - 1)]
    matrix = linalg.toeplitz(covariances) * sigma2 / (1 - phi**2)
    at = {"mean": 0.5, "phi": phi, "theta": theta, "sigma2": sigma2}
    expected = stats.multivariate_normal.logpdf(X - 0.5, cov=matrix)
    assert loglik(series.arma11, at) == pytest.approx(expected, rel=1e-12)


def test_the_filter_sums_over_all_hidden_paths():
    moves, mu, sigma = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([0, 1.5]), np.array([1, 0.6])
    total = sum(
        [0.75, 0.25][path[0]]
        * moves[path[:-1], path[1:]].prod()
        * stats.norm.pdf(X, mu[path], sigma[path]).prod()
        for path in map(np.array, itertools.product((0, 1), repeat=len(X)))
    )
    model, at = series.hidden_markov_with_arrays, {"row0": moves[0], "row1": moves[1]}
    assert model.path.compiled
    assert loglik(model, at | {"mu": mu, "sigma": sigma}) == pytest.approx(math.log(total), 1e-12)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, ""),
        ({"logpdf": lambda y, state: stats.norm.logpdf(y, 0, np.sqrt(state))}, ""),
        ({"logpdf": lambda x, state: series.normal_logpdf(untraceable(x), 0, state)}, "tracing"),
        ({"initial": lambda omega, alpha, beta: float(omega) / (1 - alpha - beta)}, "float"),
        (
            {
                "update": lambda x, state, omega, alpha, beta: (
                    omega + beta * state + (alpha * x * x if x else 0)
                )
            },
            "branches",
        ),
    ],
    ids=["numpy", "scipy", "density", "float", "if"],
)
def test_derivatives_are_right_whether_or_not_it_is_compiled(changes, reason):
    model, theta = garch_with(**changes), np.array(GARCH)[:, None]
    assert model.path.compiled == (not reason)
    assert reason in model.path.reason
    bound, tolerance = likelihood(model), 1e-4 if reason else 1e-11
    sums, terms = bound.derivatives(theta, theta * 0 + 1), bound.terms(theta, theta * 0 + 1)
    for total, each, exact in zip(sums, terms, exact_derivatives(), strict=True):
        assert total[..., 0] == pytest.approx(exact, rel=tolerance)
        assert each[..., 0, :].sum(axis=-1) == pytest.approx(exact, rel=tolerance)


@pytest.mark.parametrize("is_large", [False, True])
def test_derivatives_along_general_directions(is_large, monkeypatch):
    monkeypatch.setattr(scans, "_MOST_WORK", 0 if is_large else scans._MOST_WORK)
    # A program is kept by its operations, so this one is made to differ from the others.
    model = garch_with(logpdf=lambda x, state: series.normal_logpdf(x, 0, state) + 1 + is_large)
    axes = np.array([[1, 0.5, 0], [-0.3, 1, 2], [0.2, 0, 1]])
    found = likelihood(model).derivatives(np.array(GARCH)[:, None], axes[..., None])
    _, score, hessian = exact_derivatives()
    assert found.score[:, 0] == pytest.approx(axes.T @ score, rel=1e-11)
    assert found.hessian[..., 0] == pytest.approx(axes.T @ hessian @ axes, rel=1e-11)


def test_a_lane_gives_the_same_bits_beside_any_others():
    rng = np.random.default_rng(0)
    x, theta = rng.normal(size=(19, 33)), rng.uniform(0.1, 0.45, (3, 19))
    bound = series.garch.prepared().likelihood(ColumnSamples({"x": x}))
    rows = rng.permutation(19)
    together = bound.derivatives(theta, theta, rows)
    for k in range(19):
        alone = bound.derivatives(theta[:, [k]], theta[:, [k]], rows[[k]])
        for one, every in zip(alone, together, strict=True):
            assert np.array_equal(one[..., 0], every[..., k])
    with pytest.raises(IndexError):
        bound.value(theta[:, :1], np.array([19]))


def test_a_trace_that_differs_from_the_function_is_not_used():
    def logpdf(x, state):
        return series.normal_logpdf(x, 0, state) + (not isinstance(x, float | np.ndarray))

    model = garch_with(logpdf=logpdf)
    assert "other values" in model.path.reason
    at = dict(zip(model.params, GARCH, strict=True))
    assert loglik(model, at) == pytest.approx(float(exact_garch(*GARCH)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"update": lambda x, state: (x, state)}, "not a tuple of 2.*gives is one number"),
        ({"initial": (1, 1), "update": lambda x: (x, x, x)}, "not a tuple of 3.*a tuple of 2"),
        ({"initial": (1, 1), "update": lambda state: (state[2], 1)}, "IndexError.*a tuple of 2"),
        ({"initial": ((1, 2), 3)}, "a number or a tuple of numbers"),
        ({"initial": (0,) * 1000}, "1 to 256 numbers"),
        ({"update": lambda x: None}, "a number or a tuple of numbers, not None"),
        ({"update": lambda x, state, alpah: x}, "asks for 'alpah'.*alpha"),
        ({"initial": lambda x: x}, "initial asks for 'x'"),
        ({"logpdf": 3}, "logpdf must be a function"),
        ({"logpdf": lambda x: (x, x)}, "must return one number"),
    ],
)
def test_a_faulty_function_is_named(changes, message):
    with pytest.raises(mlesim.InputError, match=message):
        mlesim.fit(garch_with(**changes), X)


def test_gaps_and_weights_are_refused():
    with pytest.raises(mlesim.InputError, match=r"missing \(NaN\).*position 2"):
        mlesim.fit(series.ar1, [1, 2, np.nan, 3])
    with pytest.raises(mlesim.InputError, match="independent"):
        mlesim.fit(series.ar1, X, weights=np.ones(len(X)))
