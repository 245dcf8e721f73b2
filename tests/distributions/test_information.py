"""What is derived from a density alone: information, samplers and finite tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import mlesim
from mlesim import InputError, Model, models, positive, real

TABLE = pd.DataFrame(
    {
        1: [1 / 3, 1 / 3, 0, 1 / 6, 1 / 6],
        2: [1 / 4, 1 / 4, 1 / 4, 1 / 4, 0],
        3: [0, 0, 1 / 6, 1 / 2, 1 / 3],
    }
)
REST = 1 - np.euler_gamma
TEXTBOOK = {
    "poisson": lambda rate: [[1 / rate]],
    "exponential": lambda rate: [[1 / rate**2]],
    "normal": lambda mu, sigma: np.diag([1, 2]) / sigma**2,
    "lognormal": lambda mu, sigma: np.diag([1, 2]) / sigma**2,
    "cauchy": lambda loc, scale: np.eye(2) / (2 * scale**2),
    "laplace": lambda loc, scale: np.eye(2) / scale**2,
    "logistic": lambda loc, scale: np.diag([1 / 3, (np.pi**2 + 3) / 9]) / scale**2,
    "gumbel": lambda loc, scale: np.array([[1, -REST], [-REST, REST**2 + np.pi**2 / 6]]) / scale**2,
    "gamma": lambda a, s: [[special.zeta(2, a), 1 / s], [1 / s, a / s**2]],
    "weibull": lambda k, s: [
        [(REST**2 + np.pi**2 / 6) / k**2, -REST / s],
        [-REST / s, (k / s) ** 2],
    ],
    "beta": lambda a, b: np.diag(special.zeta(2, [a, b])) - special.zeta(2, a + b),
}


@pytest.mark.parametrize("name", TEXTBOOK)
@given(st.lists(st.floats(-1.5, 2.5), min_size=2, max_size=2))
def test_information_is_the_textbooks(name, logs):
    model = models.resolve(name)
    theta = np.exp(logs[: len(model.params)])
    expected = np.array(TEXTBOOK[name](*theta))
    size = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    found = model.information(model.named(theta))
    np.testing.assert_allclose(found / size, expected / size, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_information_at_any_unit_and_origin(unit):
    found = models.normal.information({"mu": 1e6 * unit, "sigma": unit})
    np.testing.assert_allclose(found * unit**2, np.diag([1, 2]), atol=1e-7)


def test_information_with_constants_and_censoring():
    found = models.binomial.information({"p": 0.3, "trials": 10})
    assert found[0, 0] == pytest.approx(10 / 0.21)
    # Only the share of failures that is seen informs on an exponential rate.
    found = mlesim.censored("exponential", at=0.5).information({"rate": 2})
    assert found[0, 0] == pytest.approx((1 - np.exp(-1)) / 4)


@pytest.mark.parametrize(
    ("logpdf", "support", "theta", "cdf"),
    [
        (lambda x, t: stats.norm.logpdf(np.float64(x), t), real, 1000, stats.norm(1000).cdf),
        (
            lambda x, t: -np.log(np.pi * t * (1 + (x / t) ** 2)),
            real,
            1e-6,
            stats.cauchy(0, 1e-6).cdf,
        ),
        (
            lambda x, t: (t - 1) * np.log(x) - x - special.gammaln(t),
            positive,
            0.1,
            stats.gamma(0.1).cdf,
        ),
        (
            lambda x, t: np.logaddexp(-(x**2) / 2, -((x - t) ** 2) / 2) - np.log(8 * np.pi) / 2,
            real,
            500,
            lambda x: (special.ndtr(x) + special.ndtr(x - 500)) / 2,
        ),
    ],
    ids=["far origin", "heavy tail", "pole", "far mode"],
)
def test_a_sampler_is_derived_from_the_density(logpdf, support, theta, cdf):
    model = Model(logpdf, params={"t": positive}, support=support)
    draws = model.draw(np.random.default_rng(0), np.array([float(theta)]), 1, 20_000).values[0]
    assert stats.kstest(draws, cdf).pvalue > 1e-4


def test_no_sampler_is_derived_from_an_improper_density():
    model = Model(lambda x, mu: -((x - mu) ** 2) / 2, params={"mu": real})
    with pytest.raises(InputError, match=r"total mass of 2\.5066"):
        mlesim.simulate(model, {"mu": 0}, n=5, replicates=2)


@pytest.mark.parametrize(("x", "theta"), [(0, 1), (1, 1), (2, 2), (3, 3), (4, 3)])
def test_the_mle_of_a_finite_table(x, theta):
    fit = mlesim.fit(mlesim.from_table(TABLE), [x])
    assert fit.params == {"theta": theta}
    np.testing.assert_allclose(fit.likelihood(theta=[1, 2, 3]), TABLE.loc[x])


def test_a_table_that_is_the_wrong_way_round_is_refused():
    with pytest.raises(InputError, match=r"frame\.T"):
        mlesim.from_table(TABLE.T)
