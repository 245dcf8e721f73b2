"""Cases whose verdicts theory already knows, all under default settings."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import mlesim
from mlesim import models, verify

GATING = [
    "model",
    "maximum",
    "unbiasedness",
    "efficiency",
    "normality",
    "consistency",
    "invariance",
    "coverage",
]
LIMITS = ["unbiasedness", "efficiency", "normality", "consistency", "coverage"]
GAMMA = {"shape": 2, "scale": 3}
NORMAL_MEAN = models.normal.fix(sigma=1)
NONNEGATIVE_MEAN = NORMAL_MEAN.restrict(mu=mlesim.interval(0, np.inf))
CAUCHY_LOCATION = models.cauchy.fix(scale=1)
GOMPERTZ = mlesim.Model(
    logpdf=lambda x, shape, rate: np.log(rate) + shape * x - rate / shape * np.expm1(shape * x),
    sample=lambda rng, size, shape, rate: (
        np.log1p(shape / rate * rng.exponential(size=size)) / shape
    ),
    params={"shape": mlesim.positive, "rate": mlesim.positive},
    support=mlesim.positive,
)


def expect(check, holds=(), violated=(), not_applicable=()):
    wanted = {"holds": holds, "violated": violated, "not_applicable": not_applicable}
    for verdict, names in wanted.items():
        for name in names.split() if isinstance(names, str) else names:
            assert check[name].verdict == verdict, check[name]


def gamma_mle(x):
    gap = np.log(x.mean()) - np.log(x).mean()
    shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 0.4 / gap, 1.1 / gap)
    return np.array([shape, x.mean() / shape])


def gamma_with_errors(x, factor=1.0):
    shape, scale = gamma_mle(x)
    information = [[special.polygamma(1, shape), 1 / scale], [1 / scale, shape / scale**2]]
    se = np.sqrt(np.diag(np.linalg.inv(information)) / len(x))
    return mlesim.Estimate([shape, scale], se=factor * se)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("bernoulli", [0.3]),
        (models.binomial.fix(trials=10), [0.4]),
        ("poisson", [3]),
        ("geometric", [0.3]),
        ("negative_binomial", [2, 2]),
        ("exponential", [2]),
        ("normal", [1, 2]),
        ("lognormal", [0, 0.5]),
        ("gamma", [2, 3]),
        ("weibull", [1.5, 2]),
        ("beta", [2, 5]),
        ("cauchy", [0, 1]),
        ("logistic", [0, 1]),
        ("laplace", [0, 1]),
        ("gumbel", [0, 1]),
        ("student_t", [5, 0, 1]),
        ("gev", [0, 1, 0.2]),
        ("generalized_pareto", [1, 0.2]),
        ("von_mises", [3.1, 2]),
        (GOMPERTZ, [0.5, 0.2]),
    ],
    ids=str,
)
def test_every_gating_property_holds(model, values):
    model = models.resolve(model)
    check = verify(model, dict(zip(model.params, values, strict=True)))
    expect(check, holds=GATING)
    assert check.ok
    assert all(check[name].within_tolerance_from > 1 for name in LIMITS)
    if model.name in ("normal", "gamma", "poisson", "beta"):
        expect(check, holds="sufficiency")
    if model.name in ("cauchy", "weibull", "logistic"):
        expect(check, violated="sufficiency")


def test_small_sizes_show_their_true_coverage_and_shape():
    check = verify("bernoulli", {"p": 0.5})
    curve = check["coverage"].curves[0]
    for n, lower, upper in zip(curve.n[:4], curve.lower, curve.upper, strict=False):
        p = np.arange(n + 1) / n
        covered = np.abs(p - 0.5) <= special.ndtri(0.975) * np.sqrt(p * (1 - p) / n)
        assert lower <= special.binom(n, np.arange(n + 1))[covered].sum() / 2.0**n <= upper
    # The estimate is exactly its own influence here, but in ten trials it is far from normal.
    assert verify("bernoulli", {"p": 0.1})["normality"].within_tolerance_from > 10


def test_a_finite_parameter_set():
    table = pd.DataFrame(
        {
            1: [1 / 3, 1 / 3, 0, 1 / 6, 1 / 6],
            2: [1 / 4, 1 / 4, 1 / 4, 1 / 4, 0],
            3: [0, 0, 1 / 6, 1 / 2, 1 / 3],
        }
    )
    for theta in (1, 2, 3):
        check = verify(mlesim.from_table(table), {"theta": theta})
        expect(check, "consistency", "sufficiency", "efficiency normality")
        assert check.ok


def test_the_end_of_a_uniform():
    check = verify("uniform", {"upper": 3})
    expect(check, "model maximum unbiasedness consistency sufficiency", "normality", "efficiency")


def test_a_users_own_moving_support():
    model = mlesim.Model(
        lambda x, end: np.where(x <= end, -np.log(end), -np.inf),
        lambda rng, size, end: end * rng.random(size),
        {"end": mlesim.positive},
        mlesim.positive,
    )
    expect(
        verify(model, {"end": 3}),
        "model maximum unbiasedness consistency",
        "normality",
        "efficiency",
    )


def test_a_mixture_whose_labels_can_swap():
    model = mlesim.Model(
        lambda x, w, a, b: (
            np.log(w * np.exp(-((x - a) ** 2) / 2) + (1 - w) * np.exp(-((x - b) ** 2) / 2))
            - np.log(2 * np.pi) / 2
        ),
        lambda rng, size, w, a, b: rng.normal(np.where(rng.random(size) < w, a, b)),
        {"w": mlesim.unit, "a": mlesim.real, "b": mlesim.real},
    )
    check = verify(model, {"w": 0.3, "a": 0, "b": 4}, properties=["model"])
    assert "not identified: w = 0.7," in check["model"].reason


def test_theta_on_a_boundary():
    expect(verify(NONNEGATIVE_MEAN, {"mu": 0}), "consistency", "normality")


@pytest.mark.parametrize(
    ("model", "theta"),
    [
        (NONNEGATIVE_MEAN, {"mu": 0.01}),
        ("bernoulli", {"p": 0.002}),
        ("gamma", {"shape": 0.05, "scale": 1}),
        ("gamma", {"shape": 2000, "scale": 1}),
        ("negative_binomial", {"mean": 2, "size": 50}),
    ],
    ids=str,
)
def test_a_slow_corner_is_not_violated(model, theta):
    # The calibration's corners have the whole budget.
    check = verify(model, theta, max_observations=30_000_000)
    assert not check.gating(mlesim.Verdict.violated)


@pytest.mark.parametrize("estimator", [None, lambda x: 0.0])
def test_a_limit_out_of_reach_names_the_n_that_it_needs(estimator):
    check = verify("bernoulli", {"p": 1e-6}, estimator=estimator)
    for name in LIMITS[:4]:
        assert check[name].verdict == "inconclusive"
        assert check[name].needed_n > 1e6
        assert f"{check[name].needed_n:,}" in check[name].reason
    assert estimator or not check.gating(mlesim.Verdict.violated)


def test_neyman_and_scott():
    def loglik(pairs, sigma):
        squares = np.sum((pairs[:, 0] - pairs[:, 1]) ** 2) / 2
        return -2 * len(pairs) * np.log(sigma) - squares / (2 * sigma**2)

    def sample(rng, n, sigma):
        return rng.normal(size=(n, 1)) + sigma * rng.normal(size=(n, 2))

    model = mlesim.JointModel(loglik=loglik, sample=sample, params={"sigma": mlesim.positive})
    expect(verify(model, {"sigma": 1}), violated="unbiasedness consistency")


def test_the_mean_of_a_cauchy_sample():
    check = verify(CAUCHY_LOCATION, {"loc": 0}, estimator=np.mean)
    expect(check, violated="consistency maximum")
    assert check["unbiasedness"].verdict != "holds"


def test_the_median_of_a_normal_sample():
    check = verify(NORMAL_MEAN, {"mu": 1}, estimator=np.median)
    expect(check, "unbiasedness consistency normality", "efficiency maximum invariance")
    ratio = next(c for c in check["efficiency"].curves if c.measure == "variance_ratio")
    best = np.argmin((ratio.upper - ratio.lower) / (ratio.n > 100).clip(1e-9))
    assert ratio.lower[best] < np.pi / 2 < ratio.upper[best] < 2


def test_the_first_observation():
    check = verify(NORMAL_MEAN, {"mu": 1}, estimator=lambda x: x[0])
    expect(check, violated="consistency")
    assert check["unbiasedness"].verdict != "violated"


def test_hodges():
    check = verify(
        NORMAL_MEAN, {"mu": 0}, estimator=lambda x: x.mean() * (abs(x.mean()) > len(x) ** -0.25)
    )
    expect(check, "consistency", "efficiency")
    assert "below the bound" in check["efficiency"].reason


def test_gamma_by_moments():
    check = verify(
        "gamma", GAMMA, estimator=lambda x: (x.mean() ** 2 / x.var(), x.var() / x.mean())
    )
    expect(check, "unbiasedness consistency", "efficiency")


def test_wasting_a_twentieth_of_the_data():
    check = verify("gamma", GAMMA, estimator=lambda x: gamma_mle(x[: round(0.95 * len(x))]))
    expect(check, "unbiasedness consistency normality", "efficiency")


@pytest.mark.parametrize(
    ("model", "theta", "estimator"),
    [
        ("gamma", GAMMA, lambda x: 1.02 * gamma_mle(x)),
        ("poisson", {"rate": 0.001}, lambda x: 1.1 * x.mean()),
    ],
)
def test_a_wrong_factor(model, theta, estimator):
    expect(verify(model, theta, estimator=estimator), violated="unbiasedness consistency")


def test_the_divisor_n_minus_1():
    check = verify("normal", {"mu": 1, "sigma": 2}, estimator=lambda x: (x.mean(), x.std(ddof=1)))
    expect(check, "unbiasedness efficiency normality consistency", "maximum")


def test_a_correct_opaque_estimator_is_settled_in_5000_calls():
    calls = []
    check = verify(
        "gamma", GAMMA, estimator=lambda x: calls.append(1) or gamma_with_errors(x), workers=1
    )
    expect(check, holds=GATING)
    assert len(calls) == check.fits <= 5000


def test_standard_errors_too_small():
    check = verify("gamma", GAMMA, estimator=lambda x: gamma_with_errors(x, 0.9))
    expect(check, "efficiency", "coverage")
    assert "standard errors are too small" in check["coverage"].reason


def test_a_local_climb_gives_the_sample():
    def height(x, loc):
        return -np.log1p((x - loc) ** 2).sum()

    def climb(x):
        return optimize.minimize(lambda loc: -height(x, loc[0]), [x.mean()]).x

    finding = verify(CAUCHY_LOCATION, {"loc": 0}, estimator=climb, properties=["maximum"])[
        "maximum"
    ]
    assert finding.verdict == "violated"
    x = finding.witness.sample
    assert repr(float(x[0])) in finding.reason
    assert height(x, finding.witness.better["loc"]) > height(x, climb(x)[0]) + 1e-3


def test_a_sampler_that_reads_a_scale_as_a_rate():
    model = mlesim.Model(
        lambda x, scale: -np.log(scale) - x / scale,
        lambda rng, size, scale: rng.exponential(1 / scale, size),
        {"scale": mlesim.positive},
        mlesim.positive,
    )
    check = verify(model, {"scale": 3})
    expect(check, violated="model")
    assert "sampler used 1 / scale" in check["model"].reason
    assert check.ranked[0].name == "model"


def test_a_sum_of_two_parameters():
    model = mlesim.Model(
        lambda x, a, b: -((x - a - b) ** 2 + np.log(2 * np.pi)) / 2,
        lambda rng, size, a, b: rng.normal(a + b, 1, size),
        {"a": mlesim.real, "b": mlesim.real},
    )
    check = verify(model, {"a": 1, "b": 2})
    expect(check, violated="model")
    assert "(a +1, b -1)" in check["model"].reason


def test_an_estimator_that_raises_on_a_fifth_of_the_samples():
    def fragile(x):
        if x[0] < 1 + special.ndtri(0.2):
            raise FloatingPointError("singular matrix")
        return x.mean()

    check = verify(NORMAL_MEAN, {"mu": 1}, estimator=fragile)
    expect(check, violated="consistency")
    assert "FloatingPointError: singular matrix" in check["consistency"].reason
    failures = next(c for c in check["consistency"].curves if c.measure == "failures")
    assert ((failures.lower < 0.2) & (failures.upper > 0.2)).all()
