import json
import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import mlesim
from mlesim import models

DROP = stats.chi2.ppf(0.95, 1) / 2
X = np.random.default_rng(0).weibull(1.5, 15) * 2


def test_profile_limits_of_the_normal_have_closed_forms():
    n, mean, sd = len(X), X.mean(), X.std()
    half = sd * math.sqrt(math.expm1(2 * DROP / n))

    def excess(sigma):
        return n * (math.log(sigma / sd) + (sd**2 / sigma**2 - 1) / 2) - DROP

    limits = mlesim.fit("normal", X).confint()
    assert limits["mu"] == pytest.approx((mean - half, mean + half))
    assert limits["sigma"] == pytest.approx(
        (optimize.brentq(excess, sd / 9, sd), optimize.brentq(excess, sd, 9 * sd))
    )


def test_a_derived_quantity_gets_the_interval_it_would_have_as_a_parameter():
    model = models.weibull.derive(
        median=lambda shape, scale: scale * math.log(2) ** (1 / shape),
        alive=lambda shape, scale: np.exp(-((6 / scale) ** shape)),
    )
    limits = (fit := mlesim.fit(model, X)).confint()
    scales = {
        "median": lambda value, shape: value / math.log(2) ** (1 / shape),
        "alive": lambda value, shape: 6 / (-math.log(value)) ** (1 / shape),
    }
    for name, scale in scales.items():
        assert limits[name][0] < fit.params[name] < limits[name][1]
        for value in limits[name]:
            best = optimize.minimize_scalar(
                lambda k, s=scale, v=value: -stats.weibull_min.logpdf(X, k, scale=s(v, k)).sum(),
                bounds=(0.2, 9),
            )
            assert fit.loglik + best.fun == pytest.approx(DROP, abs=1e-5)
    assert fit.loglik - fit.profile("median", limits["median"]) == pytest.approx(DROP, abs=1e-4)


def test_the_delta_method_holds_at_a_far_origin():
    fit = mlesim.fit(models.normal.derive(upper=lambda mu, sigma: mu + 2 * sigma), X + 1e8)
    assert fit.se["upper"] == pytest.approx(X.std() * math.sqrt(3 / len(X)), rel=1e-4)


def test_profile_limits_reach_edges_walls_and_limits():
    none = mlesim.fit(models.binomial.fix(trials=10), [0])
    assert none.confint()["p"] == pytest.approx((0, -math.expm1(-DROP / 10)))
    assert np.isnan(none.confint(method="wald")["p"]).all()
    upper = mlesim.fit("uniform", X).confint()["upper"]
    assert upper == pytest.approx((X.max(), X.max() * math.exp(DROP / len(X))))
    counts = [0, 1, 1, 2, 2, 2, 3, 4]
    low, high = (fit := mlesim.fit("negative_binomial", counts)).confint()["size"]
    at_low = stats.nbinom.logpmf(counts, low, low / (low + np.mean(counts))).sum()
    assert (fit.loglik - at_low, high) == (pytest.approx(DROP), math.inf)


def test_profile_limits_follow_a_moving_support():
    x = stats.genpareto.rvs(-0.3, size=80, random_state=0)
    fit = mlesim.fit("generalized_pareto", x)
    for shape in fit.confint()["shape"]:
        best = optimize.minimize_scalar(
            lambda scale, c=shape: -stats.genpareto.logpdf(x, c, 0, scale).sum(),
            bounds=(max(0.1, -shape * x.max()), 5),
            options={"xatol": 1e-9},
        )
        assert fit.loglik + best.fun == pytest.approx(DROP, abs=1e-5)


def test_wald_and_the_information_criteria():
    fit, rate, n = mlesim.fit("exponential", X), 1 / X.mean(), len(X)
    half = stats.norm.ppf(0.95) * rate / math.sqrt(n)
    assert fit.confint(0.9, "wald")["rate"] == pytest.approx((rate - half, rate + half))
    loglik = n * (math.log(rate) - 1)
    assert (fit.aic, fit.bic) == pytest.approx((2 - 2 * loglik, math.log(n) - 2 * loglik))


def test_the_bootstrap_gives_the_percentiles_of_the_exact_law():
    fit, n = mlesim.fit("exponential", X), len(X)
    exact = stats.invgamma.ppf([0.025, 0.975], n, scale=n * fit.params["rate"])
    assert fit.confint(method="bootstrap", replicates=100_000)["rate"] == pytest.approx(
        exact, rel=0.015
    )


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda fit: fit.confint(95), "between 0 and 1"),
        (lambda fit: fit.confint(method="walds"), "Did you mean 'wald'"),
        (lambda fit: fit.likelihood(sigma=[1, -1]), "sigma = -1 is outside"),
        (lambda fit: fit.likelihood(mean=1), "'mean' is not one of"),
        (lambda fit: mlesim.fit("normal", [1, 1]).confint(), "no_mle"),
    ],
)
def test_bad_requests_are_named(action, message):
    with pytest.raises(mlesim.InputError, match=message):
        action(mlesim.fit("normal", X))


@pytest.mark.parametrize("data", [[0, 1, 1, 2], [0, 0, 9, 1]])
def test_a_fit_is_strict_json_and_prints(data):
    fit = mlesim.fit("negative_binomial", data)
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["status"] == fit.status
    assert "size" in str(fit)
    assert "<table" in fit._repr_html_()


@pytest.mark.parametrize("level", [3, 8, 25])
def test_a_tiny_probability_keeps_its_digits(level):
    def height(z):
        def depth(log_sd):
            return -stats.norm.logpdf(X, level - z * np.exp(log_sd), np.exp(log_sd)).sum()

        return -optimize.minimize_scalar(depth).fun

    top = (level - X.mean()) / X.std()
    ends = [
        optimize.brentq(lambda z: height(top) - height(z) - DROP, *bracket)
        for bracket in ((top, 3 * top + 3), (-3, top))
    ]
    model = models.normal.derive(risk=lambda mu, sigma: special.ndtr((mu - level) / sigma))
    limits = mlesim.fit(model, X).confint()["risk"]
    np.testing.assert_allclose(limits, stats.norm.sf(ends), rtol=1e-4)


def test_quantities_derived_from_an_estimate_on_an_edge():
    model = models.poisson.derive(wait=lambda rate: 1 / rate, none=lambda rate: np.exp(-rate))
    fit = mlesim.fit(model, [0] * 10)
    assert fit.confint()["wait"] == pytest.approx((10 / DROP, math.inf))
    assert fit.confint()["none"] == pytest.approx((math.exp(-DROP / 10), 1))
    assert math.isnan(fit.se["none"])


def test_quantities_derived_from_a_mean_that_may_be_zero():
    model = models.normal.derive(cv=lambda mu, sigma: sigma / mu, square=lambda mu: mu**2)
    limits = mlesim.fit(model, X - X.mean() + 0.2).confint()
    assert limits["mu"][0] < 0
    assert limits["cv"][1] == math.inf
    assert limits["square"] == (0, pytest.approx(limits["mu"][1] ** 2))


def test_nothing_is_ruled_out_on_the_way_to_an_unbounded_likelihood():
    x = stats.genpareto(-0.4).rvs(20, random_state=0)
    fit = mlesim.fit("generalized_pareto", x)
    assert fit.loglik + len(x) * math.log(x.max()) < DROP  # The uniform law, at a shape of -1.
    assert fit.confint()["shape"][0] == -math.inf
