"""Suprema that no theta attains, with the limiting family's own fit as the right answer."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import mlesim
from mlesim import Model, positive, real
from mlesim.inference import Kind, climb_from, fit_samples

DROP = stats.chi2.ppf(0.95, 1) / 2
INF = math.inf

burr = Model(
    lambda x, c, k, s: (
        np.log(c * k / s) + (c - 1) * np.log(x / s) - (k + 1) * np.log(1 + (x / s) ** c)
    ),
    params=dict.fromkeys("cks", positive),
    support=positive,
)
stacy = Model(
    lambda x, a, d, p: (
        np.log(p) - d * np.log(a) + (d - 1) * np.log(x) - (x / a) ** p - special.gammaln(d / p)
    ),
    params=dict.fromkeys("adp", positive),
    support=positive,
)
skew_normal = Model(
    lambda x, m, s, a: np.log(
        2
        / s
        * np.exp(-(((x - m) / s) ** 2) / 2)
        / np.sqrt(2 * np.pi)
        * special.ndtr(a * (x - m) / s)
    ),
    params={"m": real, "s": positive, "a": real},
)
threshold_weibull = Model(
    lambda x, k, s, t: np.where(
        x > t, np.log(k / s) + (k - 1) * np.log((x - t) / s) - ((x - t) / s) ** k, -np.inf
    ),
    params={"k": positive, "s": positive, "t": real},
)


def quantiles(distribution, n):
    return distribution.ppf((np.arange(n) + 0.5) / n)


def half_normal_loglik(x, scale=None):
    scale = scale or math.sqrt(np.mean((x - x.min()) ** 2))
    return stats.halfnorm.logpdf(x, x.min(), scale).sum()


@pytest.mark.parametrize("unit", [1, 1e-7])
def test_a_burr_tends_to_a_pareto(unit):
    x = unit * quantiles(stats.pareto(2), 15)
    shape = 1 / np.log(x / x.min()).mean()
    fit = mlesim.fit(burr, x)
    assert fit.status == "boundary"
    assert fit.loglik == pytest.approx(stats.pareto.logpdf(x, shape, 0, x.min()).sum(), abs=1e-5)
    assert fit.params == pytest.approx({"c": INF, "k": 0, "s": x.min()}, rel=1e-4, abs=0)
    assert np.isnan(list(fit.se.values())).all()


def test_a_burr_tends_to_a_weibull_whose_shape_keeps_its_standard_error_and_interval():
    x = quantiles(stats.uniform(1, 4), 20)
    fit, weibull = mlesim.fit(burr, x), mlesim.fit("weibull", x)
    shape, _, scale = stats.weibull_min.fit(x, floc=0)
    assert fit.loglik == pytest.approx(stats.weibull_min.logpdf(x, shape, 0, scale).sum(), abs=1e-6)
    assert fit.params == pytest.approx({"c": shape, "k": INF, "s": INF}, rel=1e-4)
    assert fit.se["c"] == pytest.approx(weibull.se["shape"], rel=1e-3)
    limits = fit.confint()
    assert limits["c"][0] == pytest.approx(weibull.confint()["shape"][0], rel=1e-5)
    assert (limits["k"][1], limits["s"][1]) == (INF, INF)
    k = limits["k"][0]
    best = optimize.minimize(
        lambda v: -stats.burr12.logpdf(x, np.exp(v[0]), k, 0, np.exp(v[1])).sum(), [1, 1]
    )
    assert fit.loglik + best.fun == pytest.approx(DROP, abs=1e-5)


def test_a_supremum_beyond_floating_point_is_extrapolated():
    # The scale a underflows at p = 0.01, with about 0.01 of log-likelihood still to gain.
    logs = quantiles(stats.gumbel_r(0, 0.4), 30)
    fit = mlesim.fit(stacy, np.exp(logs))
    lognormal = (stats.norm.logpdf(logs, logs.mean(), logs.std()) - logs).sum()
    assert (fit.status, fit.params) == ("boundary", {"a": 0, "d": INF, "p": 0})
    assert fit.loglik == pytest.approx(lognormal, abs=5e-4)


@pytest.mark.parametrize("origin", [0, 1e6])
def test_a_threshold_weibull_tends_to_a_gumbel(origin):
    x = origin - quantiles(stats.lognorm(0.6), 25)
    fit = mlesim.fit(threshold_weibull, x)
    assert (fit.status, fit.params) == ("boundary", {"k": INF, "s": INF, "t": -INF})
    gumbel = stats.gumbel_l.logpdf(x - origin, *stats.gumbel_l.fit(x - origin)).sum()
    assert fit.loglik == pytest.approx(gumbel, abs=1e-4)


def test_an_interval_is_open_where_the_limit_fits_nearly_as_well():
    x = quantiles(stats.norm(50, 5), 14)
    fit = mlesim.fit(threshold_weibull, x)
    assert fit.status == "ok"
    assert fit.loglik - stats.gumbel_l.logpdf(x, *stats.gumbel_l.fit(x)).sum() < DROP
    limits = fit.confint()
    assert (limits["k"][1], limits["s"][1], limits["t"][0]) == (INF, INF, -INF)


def test_a_limit_beyond_a_local_peak_is_found():
    model, beyond = skew_normal.prepared(), 0
    x = stats.skewnorm(3).rvs((60, 25), random_state=1)
    fits = fit_samples(model, mlesim.distributions.ColumnSamples({"x": x}))
    local = climb_from(fits.likelihood, np.tile([[0.0], [1], [3]], 60))
    for row, sample in enumerate(x):
        limit = max(half_normal_loglik(sample), half_normal_loglik(-sample))
        assert fits.loglik[row] > limit - 1e-4
        beyond += local.kind[row] == Kind.ATTAINED and local.value[row] < limit - 0.01
    assert beyond > 0


def test_the_intervals_at_a_half_normal_limit():
    x = quantiles(stats.expon(), 30)
    fit = mlesim.fit(skew_normal, x)
    assert fit.loglik == pytest.approx(half_normal_loglik(x), abs=1e-5)
    assert fit.se["s"] == pytest.approx(fit.params["s"] / math.sqrt(60), rel=1e-3)
    assert math.isnan(fit.se["m"])
    limits = fit.confint()
    for scale in limits["s"]:
        assert fit.loglik - half_normal_loglik(x, scale) == pytest.approx(DROP, abs=1e-4)
    assert limits["a"][1] == INF
    best = optimize.minimize(
        lambda v: -stats.skewnorm.logpdf(x, limits["a"][0], v[0], np.exp(v[1])).sum(), [0, 0]
    )
    assert fit.loglik + best.fun == pytest.approx(DROP, abs=1e-4)


def test_an_inflection_is_no_maximum():
    x = quantiles(stats.skewnorm(1.5), 200)
    likelihood = skew_normal.likelihood(skew_normal.read(x))
    peaks = climb_from(likelihood, np.array([[x.mean()], [x.std()], [0.0]]))
    assert peaks.value[0] >= stats.skewnorm.logpdf(x, 1.5).sum()


def test_a_limit_on_a_kink():
    model = Model(
        lambda x, m, s, p: np.log(p * (1 - p) / s) - np.where(x < m, p - 1, p) * (x - m) / s,
        params={"m": real, "s": positive, "p": mlesim.unit},
    )
    x = quantiles(stats.gamma(0.8), 15)
    fit = mlesim.fit(model, x)
    assert fit.status == "boundary"
    assert fit.loglik == pytest.approx(stats.expon.logpdf(x, *stats.expon.fit(x)).sum(), abs=1e-5)


def negative_binomial(x, mu, k, log_gamma=special.gammaln):
    ways = log_gamma(x + k) - log_gamma(k) - log_gamma(x + 1)
    return ways + k * np.log(k / (k + mu)) + x * np.log(mu / (k + mu))


COUNT_PARAMS = {"mu": positive, "k": positive}


@pytest.mark.parametrize(
    "model",
    [
        Model(lambda x, mu, k: negative_binomial(x, mu, k), None, COUNT_PARAMS, mlesim.counts),
        Model(
            lambda x, mu, k: negative_binomial(x, mu, k, np.vectorize(math.lgamma)),
            params=COUNT_PARAMS,
            support=mlesim.counts,
        ),
        mlesim.JointModel(lambda x, mu, k: negative_binomial(x, mu, k).sum(), None, COUNT_PARAMS),
    ],
    ids=["compiled", "not compiled", "joint"],
)
@pytest.mark.parametrize("seed", range(4))
def test_rounding_error_is_not_followed_upward(model, seed):
    x = np.random.default_rng(seed).binomial(8, 0.5, 25).astype(float)
    fit = mlesim.fit(model, x)
    assert (fit.status, fit.params["k"]) == ("boundary", INF)
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(x, x.mean()).sum(), abs=1e-4)
    assert fit.se["mu"] == pytest.approx(math.sqrt(x.mean() / 25), rel=0.01)


def test_the_textbook_kumaraswamy_near_its_poles():
    model = Model(
        lambda x, a, b: np.log(a * b) + (a - 1) * np.log(x) + (b - 1) * np.log(1 - x**a),
        lambda rng, size, a, b: (1 - rng.random(size) ** (1 / b)) ** (1 / a),
        dict.fromkeys("ab", positive),
        mlesim.distributions.Domain(0.0, 1.0),
    ).prepared()
    samples = model.draw(np.random.default_rng(0), np.array([0.2, 0.1]), 200, 30)
    assert (fit_samples(model, samples).status == 0).all()


def test_separation_in_a_joint_model():
    group, y = np.repeat([0, 1], 8), np.repeat([1, 0, 1], [3, 5, 8])
    model = mlesim.JointModel(
        lambda y, a, b: np.sum(y * (a + b * group) - np.logaddexp(0, a + b * group)),
        params={"a": real, "b": real},
    )
    fit = mlesim.fit(model, y)
    assert fit.params == pytest.approx({"a": math.log(3 / 5), "b": INF}, rel=1e-5)
    assert fit.se["a"] == pytest.approx(math.sqrt(1 / 3 + 1 / 5), rel=1e-3)


def test_two_adjacent_bins_have_no_interior_maximum():
    data = pd.DataFrame({"left": [1] * 4 + [2] * 6, "right": [2] * 4 + [3] * 6})
    fit = mlesim.fit(mlesim.censored("normal"), data)
    assert (fit.status, fit.params["sigma"]) == ("boundary", 0)
    assert fit.loglik == pytest.approx(4 * math.log(0.4) + 6 * math.log(0.6), abs=1e-6)


def test_the_interval_where_all_censoring_intervals_overlap():
    left, right = np.array([[1, 2, 3, 2.5], [6, 5, 8, 7]])
    fit = mlesim.fit(mlesim.censored("normal"), pd.DataFrame({"left": left, "right": right}))
    assert (fit.status, fit.loglik) == ("boundary", pytest.approx(0, abs=1e-6))
    sds = np.geomspace(1e-4, 30, 20_000)[:, None]
    for mu in fit.confint()["mu"]:
        with np.errstate(divide="ignore"):
            chances = np.log(stats.norm.cdf(right, mu, sds) - stats.norm.cdf(left, mu, sds))
        assert -chances.sum(axis=1).max() == pytest.approx(DROP, abs=1e-4)


@pytest.mark.parametrize("exposure", [1, 1e9])
def test_an_interval_from_an_edge_in_any_units(exposure):
    fit = mlesim.fit(mlesim.models.poisson.fix(exposure=exposure), [0])
    assert fit.confint()["rate"] == pytest.approx((0, DROP / exposure), rel=1e-6, abs=0)
    counted = mlesim.fit("poisson", [0], weights=[1000 * exposure])
    assert counted.confint()["rate"] == pytest.approx((0, DROP / exposure / 1000), rel=1e-5, abs=0)


def test_a_level_limit_leaves_the_other_parameter_its_interval():
    """The supremum is 0, so at each end the profile is -DROP."""
    left, right = np.array([[100, 150, 150, 200, 120, 180], [300, 260, 400, 350, 280, 500]])
    fit = mlesim.fit(mlesim.censored("weibull"), pd.DataFrame({"left": left, "right": right}))
    shapes = np.geomspace(1, 300, 20_000)[:, None]
    for scale in fit.confint()["scale"]:
        with np.errstate(all="ignore"):
            chances = np.exp(-((left / scale) ** shapes)) - np.exp(-((right / scale) ** shapes))
            assert np.log(chances).sum(axis=1).max() == pytest.approx(-DROP, abs=1e-5)
