import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mlesim
from mlesim.distributions import FAMILIES, ColumnSamples

SCIPY = {
    "bernoulli": stats.bernoulli,
    "binomial": lambda p: stats.binom(10, p),
    "poisson": stats.poisson,
    "geometric": stats.geom,
    "negative_binomial": lambda mean, size: stats.nbinom(size, size / (size + mean)),
    "exponential": lambda rate: stats.expon(scale=1 / rate),
    "normal": stats.norm,
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "uniform": lambda upper: stats.uniform(0, upper),
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "beta": stats.beta,
    "cauchy": stats.cauchy,
    "logistic": stats.logistic,
    "laplace": stats.laplace,
    "gumbel": stats.gumbel_r,
    "student_t": stats.t,
    "gev": lambda loc, scale, shape: stats.genextreme(-shape, loc, scale),
    "generalized_pareto": lambda scale, shape: stats.genpareto(shape, 0, scale),
    "von_mises": lambda mu, kappa: stats.vonmises(kappa, mu),
    "pareto": lambda shape, scale: stats.pareto(shape, scale=scale),
}
each_family = pytest.mark.parametrize("name", FAMILIES)
steps = st.lists(st.floats(-0.9, 1.5).map(lambda step: round(step, 6)), min_size=3, max_size=3)


def case(name, steps):
    model = FAMILIES[name].fix(trials=10) if name == "binomial" else FAMILIES[name]
    domains = model.params.values()
    theta = np.array([d.move(d.centre, step) for d, step in zip(domains, steps, strict=False)])
    return model.prepared(), theta, SCIPY[name](*theta)


def test_all_families_are_there_and_compiled():
    assert set(FAMILIES) == set(SCIPY)
    assert all(case(name, [0, 0, 0])[0].path.compiled for name in FAMILIES)
    assert mlesim.models.gamma is FAMILIES["gamma"]


@each_family
@settings(max_examples=10)
@given(steps=steps)
def test_density_and_survival_are_scipys(name, steps):
    model, theta, reference = case(name, steps)
    x = model.draw(np.random.default_rng(0), theta, 1, 30).values[0]
    expected = reference.logpmf(x) if model.support.discrete else reference.logpdf(x)
    np.testing.assert_allclose(model.log_density(x, theta), expected, rtol=1e-9, atol=1e-11)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            model.logpdf(x, **model.arguments(theta)), expected, rtol=1e-9, atol=1e-11
        )
        if model.logsf:
            survival = model.logsf(x, **model.arguments(theta))
            np.testing.assert_allclose(survival, reference.logsf(x), rtol=1e-8, atol=1e-11)
        if model.logcdf:
            below = model.logcdf(x, **model.arguments(theta))
            np.testing.assert_allclose(below, reference.logcdf(x), rtol=1e-8, atol=1e-11)


@each_family
@settings(max_examples=5)
@given(steps=steps)
def test_score_and_hessian_match_numerical_derivatives(name, steps):
    model, theta, reference = case(name, steps)
    levels = np.array([0.15, 0.3, 0.45, 0.65, 0.85])  # Clear of Laplace's kink at the median.
    x = reference.ppf(levels)
    units = np.array([d.unit(t) for d, t in zip(model.params.values(), theta, strict=True)])

    def loglik(move):
        moved = SCIPY[name](*(theta + 1e-4 * move * units))
        return (moved.logpmf(x) if model.support.discrete else moved.logpdf(x)).sum()

    axes = np.eye(len(theta))
    score = [(loglik(a) - loglik(-a)) / 2e-4 for a in axes]
    hessian = [
        [(loglik(a + b) - loglik(a - b) - loglik(b - a) + loglik(-a - b)) / 4e-8 for b in axes]
        for a in axes
    ]
    ours = model.likelihood(ColumnSamples({"x": x[None]})).derivatives(
        theta[:, None], units[:, None]
    )
    np.testing.assert_allclose(ours.score[:, 0], score, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(ours.hessian[..., 0], hessian, rtol=1e-4, atol=1e-4)


@each_family
@settings(max_examples=6)
@given(steps=steps)
def test_sampler_follows_the_distribution(name, steps):
    model, theta, reference = case(name, steps)
    size = 100_000
    x = model.draw(np.random.default_rng(1), theta, 1, size).values[0]
    if model.support.circular:
        x = theta[0] + model.support.difference(x, theta[0])
    points = np.quantile(x, np.linspace(0.01, 0.99, 25), method="lower")
    gap = np.abs((x[:, None] <= points).mean(axis=0) - reference.cdf(points)).max()
    # Dvoretzky-Kiefer-Wolfowitz: a true sampler passes this with probability 1 - 1e-6.
    assert gap < np.sqrt(np.log(2 / 1e-6) / (2 * size))


def mp_nb(x, m, k):
    ways = mp.loggamma(x + k) - mp.loggamma(k) - mp.loggamma(x + 1)
    return ways + k * mp.log(k / (k + m)) + x * mp.log(m / (k + m))


def mp_t(x, df, loc, scale):
    norm = mp.log(mp.sqrt(df) * mp.beta(df / 2, 0.5) * scale)
    return -(df + 1) / 2 * mp.log1p(((x - loc) / scale) ** 2 / df) - norm


@pytest.mark.parametrize(
    ("name", "x", "theta", "exact"),
    [
        ("poisson", 3e14 + 1e7, [3e14], lambda x, m: x * mp.log(m) - m - mp.loggamma(x + 1)),
        ("negative_binomial", 4, [3, 1e12], mp_nb),
        ("negative_binomial", 2e13, [1e13, 0.5], mp_nb),
        ("student_t", 1.5, [1e14, 0, 1], mp_t),
        ("student_t", 1e9, [1e-3, 0, 1], mp_t),
        (
            "gamma",
            1e12 + 1e6,
            [1e12, 1],
            lambda x, a, s: (a - 1) * mp.log(x) - x / s - mp.loggamma(a) - a * mp.log(s),
        ),
        (
            "beta",
            0.25 + 1e-6,
            [1e11, 3e11],
            lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - mp.log(mp.beta(a, b)),
        ),
        (
            "von_mises",
            1e-8,
            [0, 1e16],
            lambda x, mu, k: k * mp.cos(x - mu) - mp.log(2 * mp.pi * mp.besseli(0, k)),
        ),
    ],
)
def test_density_keeps_its_digits_at_extreme_parameters(name, x, theta, exact):
    with mp.workdps(60):
        expected = float(exact(*map(mp.mpf, [x, *theta])))
    ours = FAMILIES[name].log_density([x], np.array(theta, dtype=float))[0]
    assert ours == pytest.approx(expected, abs=1e-8)


def test_draws_that_round_to_an_open_edge_stay_inside():
    x = FAMILIES["gamma"].draw(np.random.default_rng(0), np.array([0.005, 1.0]), 1, 1000).values
    assert x.min() > 0
    assert mlesim.fit("gamma", x[0]).status == "ok"
