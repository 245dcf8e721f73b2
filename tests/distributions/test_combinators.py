"""The combinators work with one another, and with fits and studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import mlesim
from mlesim import InputError, censored, models, regression
from mlesim.distributions.truncation import truncated
from mlesim.distributions.zero_inflation import zero_inflated


@pytest.fixture(scope="module")
def lives():
    rng = np.random.default_rng(0)
    dose, entry = rng.uniform(-1, 1, 150), rng.uniform(0.1, 1, 150)
    scale = 2 * np.exp(0.5 * dose)
    life = scale * stats.truncweibull_min(1.5, entry / scale, np.inf).rvs(random_state=rng)
    return pd.DataFrame(
        {"time": np.minimum(life, 3), "event": 1.0 * (life <= 3), "entry": entry, "dose": dose}
    )


def scipy_fit(lives, slope):
    def deviance(theta):
        scale = np.exp(theta[1] + slope * theta[-1] * lives.dose)
        own = stats.truncweibull_min(theta[0], lives.entry / scale, np.inf, scale=scale)
        return -np.where(lives.event, own.logpdf(lives.time), own.logsf(lives.time)).sum()

    return optimize.minimize(deviance, [1.5, 0.7, 0.5][: 2 + slope], method="BFGS", jac="3-point")


def inside(family, low, **scheme):
    return censored(truncated(family, low), **scheme)


def outside(family, low, **scheme):
    return truncated(censored(family, **scheme), low)


def test_a_fit_agrees_with_scipys_truncated_normal():
    x = stats.truncnorm(-0.5, np.inf, 1, 2).rvs(200, random_state=1)
    best = optimize.minimize(
        lambda t: -stats.truncnorm.logpdf(x, -t[0] / t[1], np.inf, *t).sum(), [1, 2], jac="3-point"
    )
    fit = mlesim.fit(truncated("normal", 0), x)
    assert list(fit.params.values()) == pytest.approx(best.x, 1e-4)
    assert fit.loglik == pytest.approx(-best.fun) and fit.path.compiled


@pytest.mark.parametrize("nest", [inside, outside])
def test_it_nests_with_censoring(lives, nest):
    fit, best = mlesim.fit(nest("weibull", "entry"), lives), scipy_fit(lives, slope=False)
    assert fit.params == pytest.approx({"shape": best.x[0], "scale": np.exp(best.x[1])}, 1e-4)
    assert fit.loglik == pytest.approx(-best.fun) and fit.path.compiled


@pytest.mark.parametrize("nest", [inside, outside])
def test_it_nests_under_a_regression(lives, nest):
    fit = mlesim.fit(regression(nest("weibull", "entry"), "time ~ dose", lives), lives)
    best = scipy_fit(lives, slope=True)
    assert [fit.params[k] for k in ("shape", "Intercept", "dose")] == pytest.approx(best.x, 1e-4)
    assert fit.loglik == pytest.approx(-best.fun) and fit.path.compiled


def test_a_simulated_regression_has_scipys_distribution_in_each_row():
    model = regression(outside("weibull", 1, at=3), "time ~ dose", {"dose": [0.0, 1.0]})
    theta = {"Intercept": 0.2, "dose": 0.6, "shape": 1.5}
    study = mlesim.simulate(model, theta, n=4000, replicates=2, workers=1)
    for dose, rows in study.sample().groupby("dose"):
        scale = np.exp(0.2 + 0.6 * dose)
        own = stats.truncweibull_min(1.5, 1 / scale, 3 / scale, scale=scale)
        assert stats.kstest(rows.time[rows.event == 1], own.cdf).pvalue > 1e-3
    errors = study.estimates.estimate - study.estimates.parameter.map(theta).astype(float)
    assert (errors.abs() < 4 * study.estimates.se).all()


def test_the_information_is_the_variance_of_the_score():
    own = stats.truncnorm(-0.5, np.inf, 0.5)
    variance = integrate.quad(lambda x: (x - own.mean()) ** 2 * own.pdf(x), 0, 12)[0]
    model = truncated(models.normal.fix(sigma=1), 0)
    assert model.information({"mu": 0.5}).item() == pytest.approx(variance, 1e-7)


def test_what_was_fixed_restricted_and_derived_is_kept():
    family = models.gamma.fix(shape=2).restrict(scale=mlesim.interval(1, 9))
    model = truncated(censored(family, at=lambda rng, size: np.full(size, 4.0)), 1)
    model = model.derive(mean=lambda shape, scale: shape * scale)
    assert model.params == {"scale": mlesim.interval(1, 9)}
    assert model.quantities(np.array([[3.0]])).ravel() == pytest.approx([3, 6])
    assert model.draw(np.random.default_rng(0), np.array([3.0]), 1, 50).values.max() == 4


def test_the_default_link_is_passed_on_but_no_closed_form(lives):
    """An exponential has no memory, so truncating it at `entry` only delays it."""
    model = regression(inside("exponential", "entry"), "time ~ dose", lives)
    since = lives.assign(time=lives.time - lives.entry)
    plain = regression(censored("exponential"), "time ~ dose", since)
    assert mlesim.fit(model, lives).params == pytest.approx(mlesim.fit(plain, since).params, 1e-6)
    rate = mlesim.fit(truncated("exponential", 1), [2.0, 3.0, 7.0]).params["rate"]
    assert rate == pytest.approx(1 / 3)


def test_what_cannot_be_combined_is_refused():
    with pytest.raises(InputError, match="already has 'low'"):
        truncated(truncated("weibull", "born"), "entry")
    with pytest.raises(InputError, match="can be censored"):
        censored(censored("weibull"))


def test_zero_inflation_nests_under_a_regression():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 200)
    y = rng.poisson(np.exp(1 + x)) * (rng.random(200) > 0.3)

    def deviance(t):
        return -np.log(
            t[2] * (y == 0) + (1 - t[2]) * stats.poisson.pmf(y, np.exp(t[0] + t[1] * x))
        ).sum()

    best = optimize.minimize(deviance, [1, 1, 0.3], method="Nelder-Mead", tol=1e-8)
    model, data = zero_inflated("poisson"), {"x": x, "y": y}
    fit = mlesim.fit(regression(model, "y ~ x", data), data)
    assert list(fit.params.values()) == pytest.approx(best.x, 1e-5)
