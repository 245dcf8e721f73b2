import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlesim


def test_the_engineers_nineteen_failures(shared_data):
    times = pd.read_csv(shared_data / "ifluid.csv").query("voltage == 34")["time"]
    check = mlesim.fit("weibull", times).check()
    wald, profile = (row for row in check.intervals if row.name == "scale")
    assert wald.coverage == pytest.approx(0.91, abs=0.015)
    assert wald.too_low > 4 * wald.too_high
    assert not wald.within_tolerance and 19 < wald.enough_n < 1000
    assert profile.coverage > wald.coverage + 0.02
    assert "too low" in check.advice[1]
    assert "profile-likelihood interval does better" in check.advice[1]
    assert check.study.sizes == [19]


def test_an_exponential_rate_has_exact_answers():
    n, z = 6, stats.norm.ppf(0.975)
    check = mlesim.fit("exponential", [0.2, 0.9, 0.4, 1.1, 0.1, 0.3]).check()
    (bias,), wald = check.bias, check.intervals[0]
    assert bias.bias == pytest.approx(2 / (n - 1), abs=4 * bias.mcse)

    def tails(n):
        total = stats.gamma(n)  # Of the rate times the sum of the observations.
        return total.sf(n + z * n**0.5), total.cdf(n - z * n**0.5)

    assert (wald.too_low, wald.too_high) == pytest.approx(tails(n), abs=4 * wald.mcse)
    assert np.abs(np.subtract(tails(wald.enough_n), 0.025)).max() < 0.02
    assert json.loads(json.dumps(check.to_dict(), allow_nan=False))["n"] == n


def test_an_estimate_on_an_edge_is_not_called_trustworthy():
    check = mlesim.fit("bernoulli", [0] * 10).check()
    assert not any(row.within_tolerance for row in (*check.bias, *check.intervals))
    assert "edge" in repr(check)


def test_a_failed_fit_cannot_be_checked():
    with pytest.raises(mlesim.InputError, match="no finite estimate"):
        mlesim.fit("normal", [1, 1]).check()


def test_failures_count_whichever_parameter_is_infinite(monkeypatch):
    # With so few observations to spend, no larger n is tried.
    monkeypatch.setattr("mlesim.checks.finite_sample.check._BUDGET", (10_000, 2000))
    check = mlesim.fit("negative_binomial", [0, 1, 1, 2, 2, 3, 3, 4, 5, 7]).check(replicates=200)
    samples = np.array([check.study.sample(replicate=k) for k in range(200)])
    # The size is infinite exactly when the variance does not exceed the mean.
    expected = np.mean(samples.var(axis=1) <= samples.mean(axis=1) + 1e-12)
    assert check.failure_rate == pytest.approx(expected)
    assert "no finite estimate" in check.advice[0]


def test_outliers_do_not_make_a_bias_look_small():
    # With two observations the rate's MLE is 2 rate / Gamma(2): twice the truth on average, and of
    # infinite variance. The square of it has no mean at all.
    model = mlesim.models.exponential.derive(square=lambda rate: rate**2)
    check = mlesim.fit(model, [0.5, 1.5]).check(replicates=4000, workers=1)
    square = check.bias[1]
    assert not square.within_tolerance
    assert square.median_bias == pytest.approx((2 / stats.gamma(2).median()) ** 2 - 1, abs=0.2)
    assert "may not exist" in check.advice[1]
