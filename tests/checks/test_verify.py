"""Budgets, options and the lines to paste."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mlesim
from mlesim import InputError, verify
from mlesim.checks.bands import count_band, quantile_band

RATE = "exponential", {"rate": 2}


def too_high(x):
    return 1.05 / x.mean()


@pytest.mark.parametrize("max_fits", [1, 30, 400, 1500])
def test_the_estimator_is_never_called_past_the_budget(max_fits):
    calls = []
    check = verify(
        *RATE, estimator=lambda x: calls.append(1) or 1 / x.mean(), max_fits=max_fits, workers=1
    )
    assert len(calls) == check.fits <= max_fits
    assert check.exit_status != 1
    json.dumps(check.to_dict(), allow_nan=False)


def test_verdicts_do_not_depend_on_the_workers():
    assert verify(*RATE, workers=1).to_dict() == verify(*RATE, workers=2).to_dict()


def test_each_violation_has_a_line_that_shows_it_again(capsys):
    check = verify(*RATE, estimator=too_high)
    assert check.ranked[0].name == "maximum"
    exec(check["unbiasedness"].reproduce, {"mlesim": mlesim, "too_high": too_high})
    assert capsys.readouterr().out.startswith("unbiasedness: violated")
    exec(check["maximum"].reproduce, {"too_high": too_high})
    rate, estimate, higher = map(float, capsys.readouterr().out.split())
    assert rate == check["maximum"].witness.estimate["rate"]
    assert higher - estimate == pytest.approx(check["maximum"].witness.gain)


def test_a_tolerance_can_be_set():
    options = {"estimator": too_high, "properties": ["unbiasedness"]}
    assert not verify(*RATE, **options).ok
    assert verify(*RATE, **options, tolerances={"unbiasedness": 0.1}).ok


def test_sufficiency_gates_only_when_asked_for():
    theta = {"loc": 0, "scale": 1}
    assert verify("logistic", theta).ok
    assert not verify("logistic", theta, properties=["sufficiency"]).ok


def test_an_estimator_is_judged_on_what_it_reports():
    check = verify("normal", {"mu": 0, "sigma": 1}, estimator=lambda x: {"mu": np.sort(x).mean()})
    assert check.ok
    assert check["coverage"].verdict == "not_applicable"
    assert check.study.parameters == ["mu"]


def test_a_derived_quantity_is_checked_like_a_parameter():
    model = mlesim.models.exponential.derive(median=lambda rate: np.log(2) / rate)
    assert verify(model, RATE[1]).ok
    check = verify(model, RATE[1], estimator=lambda x: {"median": np.median(x)})
    assert check["efficiency"].verdict == "violated"


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_band_of_a_share_is_clopper_and_pearsons(total, share):
    hits = round(share * total)
    expected = stats.binomtest(hits, total).proportion_ci(1 - 2 * stats.norm.cdf(-3))
    assert count_band(hits, total, 3)[1:] == pytest.approx(expected, abs=1e-9)


@given(st.integers(100, 2000), st.sampled_from([0.5, 0.9]))
def test_each_end_of_a_quantiles_band_is_seldom_wrong(total, share):
    _, lower, upper = quantile_band(np.arange(total, dtype=float), share, 3)
    below = stats.binom(total, share)  # The count of values under the true quantile.
    assert max(below.cdf(lower), below.sf(upper)) <= stats.norm.cdf(-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"properties": ["bias"]}, "no property 'bias'"),
        ({"properties": []}, "empty"),
        ({"tolerances": {"efficiency": 0}}, "positive"),
        ({"alpha": 1}, "between 0 and 1"),
        ({"max_fits": 0}, "at least 1"),
        ({"estimator": lambda x: (1, 2)}, "has 1 to estimate"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        verify(*RATE, **options)


@pytest.mark.parametrize("seed", range(4))
def test_rare_wild_estimates_do_not_pass(seed):
    def wild(x):
        return 1000.0 if x[0] * 1e6 % 1 < 0.003 else 1 / x.mean()

    check = verify(*RATE, estimator=wild, seed=seed, max_fits=6000, workers=1)
    assert check["maximum"].verdict == "violated"
    seen = check.study.estimates.query("n >= 1600 and estimate == 1000")
    assert seen.empty or check["unbiasedness"].verdict != "holds"


def test_a_slow_derived_quantity_hides_no_fault_in_a_parameter():
    model, theta = mlesim.models.normal.derive(square=lambda mu: mu**2), {"mu": 0.01, "sigma": 1}
    check = verify(
        model, theta, estimator=lambda x: (x.mean(), 2 * x.std()), properties=["consistency"]
    )
    assert check["consistency"].verdict == "violated"


def test_coverage_leaves_nothing_out_in_silence():
    model = mlesim.models.normal.fix(sigma=1).derive(square=lambda mu: mu**2)
    assert verify(model, {"mu": 0}, properties=["coverage"])["coverage"].verdict == "violated"

    def coverage(sign):
        def estimator(x):
            se = {"mu": sign * x.std() / len(x) ** 0.5}
            return mlesim.Estimate({"mu": x.mean(), "sigma": x.std()}, se=se)

        theta = {"mu": 1, "sigma": 2}
        return verify("normal", theta, estimator=estimator, properties=["coverage"])["coverage"]

    assert "no intervals for sigma" in coverage(1).reason
    assert "negative standard error" in coverage(-1).reason


def test_a_sampler_with_a_seed_of_its_own_is_refused():
    model = mlesim.Model(
        lambda x, mu: stats.norm.logpdf(np.float64(x), mu),
        lambda rng, size, mu: np.random.default_rng(0).normal(mu, 1, size),
        {"mu": mlesim.real},
    )
    with pytest.raises(InputError, match="same data from different seeds"):
        verify(model, {"mu": 1})


def test_an_exact_check_quotes_the_estimators_exception():
    check = verify(*RATE, estimator=lambda x: x.nope, properties=["maximum"])
    assert "AttributeError" in check["maximum"].reason


@pytest.mark.parametrize("name", ["maximum", "efficiency"])
def test_a_line_to_paste_brings_its_imports(name, capsys):
    model = mlesim.from_scipy(stats.norm, scale=1)
    finding = verify(model, {"loc": 0}, estimator=np.median, properties=[name])[name]
    exec(finding.reproduce, {})
    assert capsys.readouterr().out


def test_the_maximum_alone_has_a_study():
    assert verify("gumbel", {"loc": 0, "scale": 1}, properties=["maximum"]).study.sizes == [100]


def test_a_violation_cuts_a_large_budget_but_not_a_small_one():
    def slowly_right(x):  # It is never the maximum, and no affordable n shows its limit.
        return 1 / x.mean() + 3 * len(x) ** -0.3

    options = {"estimator": slowly_right, "properties": ["maximum", "unbiasedness"], "workers": 1}
    assert verify(*RATE, **options, max_observations=40_000_000).observations <= 10_000_000
    assert verify(*RATE, **options, max_observations=7_000_000).study.sizes[-1] == 25_600
