"""A life test that stops at the r-th failure."""

import numpy as np
import pytest
from scipy import stats

import mlesim
from mlesim import InputError, censored


def drawn(model, theta, replicates, n):
    return model.draw(np.random.default_rng(0), np.array(theta), replicates, n).columns


@pytest.mark.parametrize(
    ("option", "n", "failures"),
    [
        ({"stop_after": 7}, 20, 7),
        ({"stop_after": 7}, 5, 5),
        ({"stop_share": 0.07}, 100, 7),
        ({"stop_share": 0.5}, 9, 5),
    ],
)
def test_it_stops_at_the_failure(option, n, failures):
    columns = drawn(censored("weibull", **option), [2.0, 3.0], 50, n)
    time, event = columns["time"], columns["event"]
    assert (event.sum(axis=1) == failures).all()
    last = (time * event).max(axis=1, keepdims=True)
    assert ((time == last) | (event == 1)).all()


def test_a_time_limit_may_come_first():
    columns = drawn(censored("exponential", at=0.5, stop_after=4), [1.0], 4000, 10)
    assert columns["time"].max() == 0.5
    short = (columns["event"].sum(axis=1) < 4).sum()
    assert stats.binomtest(short, 4000, stats.binom.cdf(3, 10, 1 - np.exp(-0.5))).pvalue > 1e-3


def test_the_exponential_has_its_exact_distribution_and_bound():
    """2 r rate / MLE is chi-squared on 2 r degrees of freedom. The information is r / rate^2."""
    scenario = {"rate": 2.0, "stop_after": 6}
    study = mlesim.simulate(censored("exponential"), scenario, n=15, replicates=2000, workers=1)
    assert stats.kstest(24 / study.estimates.estimate, stats.chi2(12).cdf).pvalue > 1e-3
    model = censored("exponential", stop_after=6).prepared()
    bound = mlesim.distributions.information.cramer_rao(model, np.array([2.0]), 15)
    assert bound == pytest.approx(2 / 6**0.5, rel=2e-3)
    # The true bias is rate / r, which the formula for independent rows does not give.
    assert np.isnan(mlesim.distributions.information.cox_snell(model, np.array([2.0]), 15))


def test_a_share_has_the_information_of_stopping_at_that_quantile():
    theta, end = {"shape": 2, "scale": 3}, stats.weibull_min(2, scale=3).ppf(0.6)
    limit = censored("weibull", at=end).information(theta)
    assert censored("weibull", stop_share=0.6).information(theta) == pytest.approx(limit, 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop_after": 0.6}, "use stop_share"),
        ({"stop_after": 2.5}, "stop_after = 2.5 is outside"),
        ({"stop_share": 60}, "stop_share = 60 is outside"),
        ({"stop_after": [3, 4]}, "one number"),
        ({"stop_after": 3, "stop_share": 0.5}, "not both"),
        ({"stop_after": 3, "visits": [1, 2]}, "must be seen"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        censored("weibull", **options)


def test_a_fixed_number_of_failures_has_no_limits():
    model = censored("weibull", stop_after=10)
    with pytest.raises(InputError, match="Use stop_share"):
        model.information({"shape": 2, "scale": 3})
    assert mlesim.regression(model, "time ~ x", {"x": [0, 1]}).why_no_limits == model.why_no_limits
    assert censored("weibull", stop_share=0.5).why_no_limits is None
