"""Each part of the rule for limits, on a case whose verdict goes wrong without that part."""

import itertools

import numpy as np
import pytest
from scipy import special

import mlesim
from mlesim import Estimate, models, verify
from mlesim.simulation.estimators import MaximumLikelihood

MEAN = models.normal.fix(sigma=1), {"mu": 0}
RATE = "exponential", {"rate": 2}


def judge(name, model, theta, estimator=None, **options):
    return verify(model, theta, estimator=estimator, properties=[name], workers=1, **options)[name]


def picks(x, share):
    """True for this share of standard normal samples."""
    return special.ndtr((x[0] - x[1]) / 2**0.5) < share


def replicates(finding):
    return dict(zip(finding.curves[0].n, finding.curves[0].replicates, strict=True))


# A larger n outranks a smaller one.


def test_a_floor_under_the_standard_error():
    def floored(x):
        return Estimate([x.mean()], se=[max(len(x) ** -0.5, 0.01)])

    assert judge("coverage", *MEAN, floored).verdict == "violated"


def test_a_cap_on_the_sample_size():
    finding = judge(
        "consistency", *RATE, lambda x: 1 / x[:10_000].mean(), max_observations=3 * 10**7
    )
    assert finding.verdict != "holds"


def test_a_twentieth_of_the_data_dropped_from_the_largest_samples():
    def trimmed(x):
        return x[: len(x) * 19 // 20].mean() if len(x) > 20_000 else x.mean()

    assert judge("efficiency", *MEAN, trimmed, max_n=25_600).verdict == "violated"


def test_a_few_failures_at_a_larger_n_are_followed_up():
    calls = itertools.count()

    def fails_later(x):
        return np.nan if len(x) > 5000 and next(calls) % 50 == 0 else x.mean()

    assert judge("consistency", *MEAN, fails_later, max_n=25_600).verdict == "violated"


def test_a_bias_that_ends_at_a_larger_n_is_no_violation():
    finding = judge(
        "unbiasedness", *MEAN, lambda x: x.mean() + 0.05 * (len(x) < 20_000), max_n=25_600
    )
    assert finding.verdict == "holds"
    # It looked permanent, so a handful of replicates must not be enough to clear it.
    assert replicates(finding)[25_600] >= 256


# Outliers.


def test_outliers_at_a_larger_n_withhold_a_mean():
    def gives_up(x):
        return 5.0 if len(x) > 5000 and picks(x, 0.03) else x.mean()

    options = {"tolerances": {"consistency": 0.2}, "max_n": 6400, "max_fits": 3000}
    assert judge("unbiasedness", *MEAN, gives_up, **options).verdict != "holds"


def test_outliers_at_a_smaller_n_call_for_enough_replicates_to_meet_six():
    calls = []

    def once(x):
        calls.append(len(x))
        return 5.0 if calls.count(400) == 1 and len(x) == 400 else x.mean()

    finding = judge("unbiasedness", *MEAN, once, tolerances={"consistency": 0.2}, max_n=1600)
    assert finding.verdict == "holds"
    assert replicates(finding)[1600] >= 6 * replicates(finding)[400]


def test_errors_without_a_mean_are_not_unbiased():
    # A ratio of normal values has Cauchy's law, however small its scale.
    finding = judge("unbiasedness", *MEAN, lambda x: 1e-6 * x[0] / x[1] / len(x), max_n=25_600)
    assert finding.verdict == "inconclusive"
    assert "so heavy a tail" in finding.reason


# Consequences.


@pytest.mark.parametrize(
    ("name", "verdict"), [("efficiency", "violated"), ("unbiasedness", "inconclusive")]
)
def test_nothing_holds_for_an_estimator_that_fails_on_a_tenth_of_the_samples(name, verdict):
    finding = judge(name, *MEAN, lambda x: np.nan if picks(x, 0.1) else 0.0 * x[0], max_n=1600)
    assert (finding.verdict, finding.follows_from) == (verdict, "consistency")
    assert "returned NaN" in finding.reason


def test_nothing_holds_while_consistency_is_in_doubt():
    def fails_later(x):
        return np.nan if len(x) > 5000 and picks(x, 0.05) else x.mean()

    finding = judge("efficiency", *MEAN, fails_later, max_n=6400, max_fits=800)
    assert (finding.verdict, finding.follows_from) == ("inconclusive", "consistency")


def test_a_bias_of_half_a_standard_error_is_not_efficient():
    finding = judge("efficiency", *MEAN, lambda x: x.mean() + 0.5 / len(x) ** 0.5, max_n=1600)
    assert finding.verdict == "violated"
    assert finding.curves[0].value == pytest.approx(0.25)


def test_a_cause_is_named_once():
    limits = ["consistency", "unbiasedness", "efficiency", "normality"]
    check = verify(*RATE, estimator=lambda x: 1.1 / x.mean(), properties=limits, max_n=1600)
    assert [finding.follows_from for finding in check.values()] == [None, *["consistency"] * 3]
    assert repr(check).count("centre on") == 1


# No false violation.


def test_alpha_covers_many_quantities_together():
    """Twelve estimates are each biased by exactly the tolerance, so no violation is true."""
    names = [f"copy{k}" for k in range(12)]
    model = MEAN[0].derive(**{name: lambda mu: mu for name in names})

    def noisy(x):
        large = x.shape[1] > 400
        errors = large * (0.005 + 0.01 * x[:, :12] / (x.shape[1] / 1600))
        return dict(zip(names, errors.T, strict=True))

    options = {"alpha": 0.5, "max_n": 1600, "max_observations": 10**6}
    verdicts = [
        judge("unbiasedness", model, {"mu": 0}, mlesim.batched(noisy), seed=seed, **options).verdict
        for seed in range(6)
    ]
    # The limits get half of alpha, and more than 4 of 6 would then have a chance under 0.005.
    assert verdicts.count("violated") <= 4


def test_normality_waits_for_a_large_bias_that_is_fading():
    finding = judge("normality", *MEAN, lambda x: x.mean() + 2000 / len(x), max_n=6400)
    assert finding.verdict == "inconclusive"


def test_a_far_maximum_that_is_almost_as_likely_is_not_the_estimators_fault():
    """Only a 0.4% change of spread tells mu from -mu, which takes millions of observations."""
    model = mlesim.Model(
        lambda x, mu: -(((x - mu**2) / np.exp(mu / 500)) ** 2 + np.log(2 * np.pi)) / 2 - mu / 500,
        lambda rng, size, mu: rng.normal(mu**2, np.exp(mu / 500), size),
        {"mu": mlesim.real},
    )
    finding = judge("consistency", model, {"mu": 1}, max_n=1600)
    assert finding.verdict == "inconclusive"
    assert "not of the estimator" in finding.reason


def test_two_choices_that_are_almost_alike_are_not_the_estimators_fault():
    model = MEAN[0].restrict(mu=mlesim.choice(0, 0.001))
    finding = judge("consistency", model, {"mu": 0}, max_n=1600)
    assert finding.verdict == "inconclusive"
    assert "not of the estimator" in finding.reason


def test_the_noise_of_a_simulated_information_is_not_inefficiency():
    """The median is the Laplace MLE, and its kink leaves no curvature to give the information."""
    model = mlesim.JointModel(
        loglik=lambda x, loc: -np.abs(x - loc).sum(),
        sample=lambda rng, n, loc: rng.laplace(loc, 1, n),
        params={"loc": mlesim.real},
    )
    options = {"properties": ["efficiency", "coverage"], "max_n": 25_600, "workers": 1}
    assert verify(
        model,
        {"loc": 0},
        estimator=lambda x: Estimate([np.median(x)], se=[len(x) ** -0.5]),
        **options,
    ).ok


# All that is reported is judged.


def test_estimates_that_are_normal_singly_but_not_jointly():
    def tied(x):
        return x.mean(), 1 + np.sign(x[0] - x[1]) * x.mean()

    finding = judge("normality", "normal", {"mu": 0, "sigma": 1}, tied, max_n=1600)
    assert finding.verdict == "violated"
    assert "not jointly normal" in finding.reason


@pytest.mark.parametrize(("factor", "verdict"), [(1, "holds"), (0.8, "violated")])
def test_a_standard_error_is_judged_beside_a_separate_interval(factor, verdict):
    def both(x):
        se, half = len(x) ** -0.5, 1.96 * (len(x) - 1) ** -0.5
        return Estimate([x.mean()], se=[factor * se], interval=[(x.mean() - half, x.mean() + half)])

    assert judge("coverage", *MEAN, both, max_n=6400).verdict == verdict


def test_a_derived_quantity_that_is_sometimes_missing():
    def forgetful(x):
        return {"mu": x.mean()} if picks(x, 0.2) else {"mu": x.mean(), "sigma": x.std()}

    finding = judge("consistency", "normal", {"mu": 0, "sigma": 1}, forgetful, max_n=1600)
    assert finding.verdict == "violated"
    assert "no finite estimate of sigma" in finding.reason


# What is said, and what it costs.


def test_within_tolerance_from_is_an_n_that_is_enough():
    # The exact coverage of Wald's interval at p = 0.3 is last out of tolerance at n = 124.
    finding = judge("coverage", "bernoulli", {"p": 0.3}, max_n=6400)
    assert finding.within_tolerance_from > 124


def test_the_built_in_mle_fits_no_sample_twice(monkeypatch):
    fitted, apply = [], MaximumLikelihood.apply

    def counting(self, samples, *rest):
        fitted.append(samples.count)
        return apply(self, samples, *rest)

    monkeypatch.setattr(MaximumLikelihood, "apply", counting)
    check = verify("uniform", {"upper": 3}, properties=["normality"], max_n=1600, workers=1)
    assert check["normality"].verdict == "violated"
    assert sum(fitted) == check.fits
