"""Joint constraints, and models in new parameters."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import optimize, stats

import mlesim
from mlesim import InputError, models, positive, strategies

SMALL = models.beta.restrict(lambda a, b: a + b < 3)
X = np.random.default_rng(0).beta(4, 6, 40)


def best_on_the_edge():
    def cost(a):
        return -stats.beta.logpdf(X, a, 3 - a).sum()

    return optimize.minimize_scalar(cost, bounds=(0.1, 2.9), options={"xatol": 1e-10})


@pytest.mark.parametrize(
    "model",
    [
        SMALL,
        models.beta.restrict(lambda a, b: 1 < a + b <= 3 and a > 0.01),
        models.beta.restrict(lambda a, b: not a + b >= 3),
        models.beta.derive(total=lambda a, b: a + b).restrict(lambda total: total < 3),
    ],
)
def test_a_maximum_on_the_edge_is_found_however_the_condition_is_written(model):
    fit, best = mlesim.fit(model, X), best_on_the_edge()
    assert fit.status == "boundary"
    assert fit.params["a"] == pytest.approx(best.x, abs=1e-4)
    assert fit.params["a"] + fit.params["b"] <= 3
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)


def test_a_condition_with_or_is_not_read_as_and():
    model = models.beta.restrict(lambda a, b: a < 1 or b > 2)
    assert mlesim.fit(model, X).params == pytest.approx(mlesim.fit("beta", X).params)
    assert model.region.barrier is None


def test_a_closed_form_is_not_trusted_under_a_constraint():
    x = np.array([1.0, 2, 6])
    fit = mlesim.fit(models.normal.restrict(lambda mu, sigma: mu <= sigma), x)
    root = (np.sqrt(x.mean() ** 2 + 4 * (x**2).mean()) - x.mean()) / 2  # The MLE of N(t, t).
    assert fit.params == pytest.approx({"mu": root, "sigma": root}, rel=1e-5)


def test_a_profile_interval_keeps_to_the_constraint():
    def excess(a):
        return -best_on_the_edge().fun - stats.beta.logpdf(X, a, 3 - a).sum() - 1.920729410347062

    middle = best_on_the_edge().x
    expected = [optimize.brentq(excess, middle, end) for end in (0.3, 2.7)]
    assert mlesim.fit(SMALL, X).confint()["a"] == pytest.approx(expected, abs=1e-4)


def test_a_forbidden_theta_is_refused():
    with pytest.raises(InputError, match="a = 2, b = 2 breaks a constraint"):
        mlesim.verify(SMALL, {"a": 2, "b": 2})


def test_an_estimator_that_ignores_the_constraint_is_not_the_maximum():
    def free(x):
        return mlesim.fit("beta", x).params

    theta = {"a": 1.4, "b": 1.5}
    found = mlesim.verify(SMALL, theta, estimator=free, properties=["maximum"], max_fits=40)
    assert found["maximum"].verdict.value == "violated"
    assert mlesim.verify(SMALL, theta, properties=["maximum"])["maximum"].verdict.value == "holds"


@given(strategies.thetas(models.normal.restrict(lambda mu, sigma: mu > 2 * sigma + 1)))
def test_the_strategy_keeps_to_a_constraint_that_has_units(theta):
    assert theta["mu"] > 2 * theta["sigma"] + 1


DISPERSED = models.negative_binomial.reparameterize(
    {"mean": positive, "alpha": positive}, size=lambda alpha: 1 / alpha
)


def test_new_parameters_follow_invariance_and_the_delta_method():
    x = np.random.default_rng(1).negative_binomial(2, 0.3, 60)
    old, new = mlesim.fit("negative_binomial", x), mlesim.fit(DISPERSED, x)
    size = old.params["size"]
    assert new.path.compiled
    assert new.params == pytest.approx({"mean": x.mean(), "alpha": 1 / size})
    assert new.se["alpha"] == pytest.approx(old.se["size"] / size**2, rel=1e-5)


def test_hardy_weinberg_is_a_multinomial_in_one_parameter():
    model = models.multinomial(3).reparameterize(
        {"q": mlesim.unit}, p=lambda q: [q**2, 2 * q * (1 - q), (1 - q) ** 2]
    )
    fit = mlesim.fit(model, [[10, 20, 30]])
    assert (fit.params["q"], fit.se["q"]) == pytest.approx((1 / 3, np.sqrt(2 / 9 / 120)))


def test_the_old_domain_constrains_the_new_parameters():
    model = models.gamma.reparameterize(
        {"shape": positive, "gap": mlesim.real}, scale=lambda shape, gap: shape + gap
    )
    with pytest.raises(InputError, match="it makes scale = -1"):
        mlesim.simulate(model, {"shape": 1, "gap": -2}, n=5, replicates=1)


def test_censoring_and_a_regression_can_be_reparameterized():
    data = pd.DataFrame(
        {"time": [3.1, 0.4, 2.2, 5, 5, 1], "event": [1, 1, 1, 0, 0, 1], "g": [0, 1] * 3}
    )
    model = mlesim.censored("exponential").reparameterize(
        {"mean": positive}, rate=lambda mean: 1 / mean
    )
    assert mlesim.fit(model, data[["time", "event"]]).params["mean"] == pytest.approx(16.7 / 4)
    model = mlesim.regression(mlesim.censored("exponential"), "time ~ g", data).reparameterize(
        {"first": positive, "second": positive},
        Intercept=lambda first: np.log(first),
        g=lambda first, second: np.log(second / first),
    )
    fit, means = mlesim.fit(model, data), np.array([10.3, 6.4]) / 2
    assert list(fit.params.values()) == pytest.approx(means)
    assert list(fit.se.values()) == pytest.approx(means / np.sqrt(2))


@pytest.mark.parametrize(
    ("params", "functions", "message"),
    [
        (["v"], {"sigma": lambda v: v}, "needs mu"),
        (["mu", "v", "w"], {"sigma": lambda v: v}, "No old parameter depends on w"),
        (["mu", "v"], {"sigma": lambda var: var}, "takes 'var'"),
        (["mu", "v"], {"sd": lambda v: v}, "no parameter 'sd'"),
    ],
)
def test_an_incomplete_change_says_what_is_missing(params, functions, message):
    with pytest.raises(InputError, match=message):
        models.normal.reparameterize(dict.fromkeys(params, positive), **functions)


def test_a_slip_in_the_last_share_is_noticed():
    with pytest.raises(InputError, match="must sum to 1"):
        models.multinomial(3).reparameterize(
            {"q": mlesim.unit}, p=lambda q: [q**2, q * (1 - q), (1 - q) ** 2]
        )


def test_a_margin_in_place_of_a_condition_is_refused():
    with pytest.raises(InputError, match=r"True or False.*one on a, b returned"):
        mlesim.fit(models.beta.restrict(lambda a, b: 3.5 - a - b), X)
