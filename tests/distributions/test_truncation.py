"""Truncation and zero inflation, against SciPy's distributions and published fits."""

import json

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlesim
from mlesim import InputError, censored, models, positive, regression, truncated, zero_inflated
from mlesim.distributions.tails import Tails

gompertz = mlesim.Model(
    lambda x, shape, rate: np.log(rate) + shape * x - rate / shape * (np.exp(shape * x) - 1),
    params={"shape": positive, "rate": positive},
    support=positive,
    logsf=lambda x, shape, rate: -rate / shape * (np.exp(shape * x) - 1),
)
lindley = mlesim.Model(
    lambda x, t: np.log(t**2 / (1 + t) * (1 + x) * np.exp(-t * x)),
    params={"t": positive},
    support=positive,
)


def drawn(model, theta, n=4000):
    model = cloudpickle.loads(cloudpickle.dumps(model))
    return model.draw(np.random.default_rng(0), np.array(theta, float), 1, n).columns


@pytest.mark.parametrize(
    ("low", "high"), [(0, np.inf), (-np.inf, -9), (-1, 2), (60, 61), (3, 3.001)]
)
def test_a_truncated_normal_is_scipys(low, high):
    model, own = (
        truncated("normal", low, high),
        stats.truncnorm((low - 1) / 2, (high - 1) / 2, 1, 2),
    )
    x, theta, tails = own.ppf([0.01, 0.4, 0.99]), {"mu": 1.0, "sigma": 2.0}, Tails.of(model)
    assert model.log_density(x, np.array([1.0, 2])) == pytest.approx(own.logpdf(x), 1e-9)
    with np.errstate(all="ignore"):
        assert np.exp(tails.up_to(x, theta)) == pytest.approx([0.01, 0.4, 0.99], 1e-7)
        assert np.exp(tails.above(x, theta)) == pytest.approx([0.99, 0.6, 0.01], 1e-7)
    assert model.path.compiled and stats.kstest(drawn(model, [1, 2])["x"][0], own.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("family", "theta", "logsf", "reach"),
    [
        ("weibull", [3, 2], stats.weibull_min(3, scale=2).logsf, 30),
        (gompertz, [0.5, 0.1], lambda x: -0.2 * np.expm1(x / 2), 20),
        (lindley, [1], lambda x: np.log1p(x / 2) - x, 50),
    ],
)
def test_ends_may_vary_by_row_and_lie_far_in_a_tail(family, theta, logsf, reach):
    columns = drawn(truncated(family, low=np.linspace(0, reach, 40)), theta, 2000)
    hazards = logsf(columns["low"][0]) - logsf(columns["x"][0])
    assert stats.kstest(hazards, "expon").pvalue > 1e-3


@pytest.mark.parametrize(("rate", "low"), [(2, 1), (0.001, 1), (2, 3), (3, [25, 25.0]), (3, 1.5)])
def test_counts_include_their_ends(rate, low):
    model, least = truncated("poisson", low=low), np.ceil(np.max(low))
    k = least + np.arange(3)
    expected = stats.poisson.pmf(k, rate) / stats.poisson.sf(least - 1, rate)
    assert np.exp(model.log_density(k, np.array([rate], float))) == pytest.approx(expected, 1e-9)
    x = drawn(model, [rate])["x"]
    assert x.min() == least
    assert stats.binomtest(int((x == least).sum()), x.size, expected[0]).pvalue > 1e-3


@pytest.mark.parametrize("high", [None, 6])
def test_a_users_counts_are_compiled_without_tail_functions(high):
    own = mlesim.Model(
        lambda x, p: np.log(p * (1 - p) ** x),
        params={"p": mlesim.interval(0.01, 0.99)},
        support=mlesim.counts,
    )
    model, mass = truncated(own, 2, high), 0.7**2 - (0.7**7 if high else 0)
    assert model.path.compiled
    assert np.exp(model.log_density([3], np.array([0.3]))) == pytest.approx(0.3 * 0.7**3 / mass)


def test_a_continuous_family_with_zeros_is_fitted_in_two_parts():
    amounts = stats.gamma(2, scale=3).rvs(70, random_state=0)
    fit, part = (
        mlesim.fit(zero_inflated("gamma"), np.r_[amounts, [0] * 30]),
        mlesim.fit("gamma", amounts),
    )
    assert fit.params == pytest.approx(part.params | {"zero": 0.3})
    assert fit.loglik == pytest.approx(part.loglik + 30 * np.log(0.3) + 70 * np.log(0.7))


@pytest.mark.parametrize(
    ("family", "own"), [("exponential", 1 / 4), (models.normal.fix(sigma=1), 1)]
)
def test_the_atom_at_zero_counts_in_integrals(family, own):
    model, theta = zero_inflated(family), np.array([2, 0.3])
    expected = np.diag([0.7 * own, 1 / (0.3 * 0.7)])
    assert model.information(model.named(theta)) == pytest.approx(expected, abs=1e-7)
    whole = model.numerical(theta)
    assert whole.cdf(0.0) - whole.cdf(-1e-12) == pytest.approx(0.3) and whole.quantile(0.2) == 0


def test_a_zero_lies_under_a_detection_limit_but_not_above_zero():
    model = censored(zero_inflated("exponential"))
    data = model.read({"left": [None, 0, 0, 0], "right": [1, 1, 0, None]})
    chances = [0.3 + 0.7 * (1 - np.exp(-2)), 0.7 * (1 - np.exp(-2)), 0.3, 0.7]
    value = model.likelihood(data).value(np.array([[2.0], [0.3]]))
    assert value == pytest.approx(np.log(chances).sum())


def test_a_hurdle_model_has_the_share_of_zeros_as_its_estimate():
    fit = mlesim.fit(zero_inflated(truncated("poisson", low=1)), [0, 0, 0, 1, 2, 2, 3, 4])
    rate = fit.params["rate"]
    assert fit.params["zero"] == pytest.approx(3 / 8)
    assert rate / -np.expm1(-rate) == pytest.approx(12 / 5)


def test_a_unit_is_not_censored_before_it_enters():
    model = censored(truncated("weibull", low=[1.0, 5.0]), at=3)
    columns = drawn(model, [2, 3], 10)
    assert (columns["time"][0, 1::2] == 5).all() and not columns["event"][0, 1::2].any()


LIVES = pd.DataFrame({"time": [3, 1, 4], "event": [1, 0, 1], "entry": [0, 2, 1]}, index=[7, 8, 9])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mlesim.fit(truncated("normal", 0), [1, -2, 3]), "-2 at position 1"),
        (lambda: mlesim.fit(truncated("normal", high=[5, 5, 2]), [1, 2, 3]), "3 at position 2"),
        (lambda: mlesim.fit(censored(truncated("weibull", "entry")), LIVES), "1 in row 8"),
        (lambda: mlesim.fit(zero_inflated(truncated("poisson", 3)), [0, 4, 2]), "2 at position 2"),
        (lambda: truncated("poisson", low=0), "write low=1"),
        (lambda: truncated("normal", 2, 1), "too little is left"),
        (lambda: truncated("weibull", high=-1), "too little is left"),
        (lambda: truncated("normal", [0, 3], [1, 2]), "position 1"),
        (lambda: truncated("normal", np.nan), "must be a number"),
        (lambda: truncated("normal"), "needs an end"),
        (lambda: truncated("von_mises", 0), "on a line"),
        (lambda: zero_inflated(zero_inflated("poisson")), "already has 'zero'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "model",
    [
        truncated(censored("weibull", at=4, visits=[2, 3]).fix(shape=2), low=[1, 1.5]),
        zero_inflated(truncated("poisson", 1, 9)),
    ],
)
def test_the_expression_rebuilds_the_model(model):
    again, theta = eval(model.expression), [2, 0.3][: len(model.params)]
    assert repr(again) == repr(model)
    np.testing.assert_equal(drawn(again, theta, 20), drawn(model, theta, 20))


@pytest.mark.parametrize(
    ("name", "family", "intercept"),
    [("weibull", "weibull", "log_scale"), ("gompertz", gompertz, "log_rate")],
)
def test_delayed_entry_agrees_with_flexsurv(name, family, intercept, shared_data):
    known = json.loads((shared_data / "models/reference.json").read_text())["channing"]["fits"][
        name
    ]
    data = pd.read_csv(shared_data / "models/channing.csv")
    model = regression(censored(truncated(family, low="entry")), "exit + death ~ male", data)
    fit = mlesim.fit(model, data)
    for ours, theirs in ((fit.params, "estimates"), (fit.se, "se_observed")):
        renamed = {k.replace(intercept, "Intercept"): v for k, v in known[theirs].items()}
        assert ours == pytest.approx(renamed, 1e-5)
    assert fit.loglik == pytest.approx(known["loglik"], abs=1e-7) and fit.path.compiled
