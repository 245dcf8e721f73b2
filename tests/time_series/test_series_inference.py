"""Fits, studies and verdicts on series, against R and against theory."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import optimize, signal, stats

import mlesim
from benchmarks.calibration.composed import series
from benchmarks.calibration.records import LIMIT_TOLERANCES
from mlesim import strategies
from mlesim.distributions import ColumnSamples
from mlesim.distributions.information import cramer_rao
from mlesim.inference import fit_samples


def drawn(model, theta, replicates, n):
    model, values = model.at(theta)
    return model.prepared().draw(np.random.default_rng(0), values, replicates, n)


@pytest.mark.parametrize(
    ("name", "r_names"), [("ar1", "mean ar1 sigma2"), ("arma11", "mean ar1 ma1 sigma2")]
)
def test_the_hormone_series_agrees_with_r(name, r_names, shared_data):
    folder = shared_data / "models"
    reference = json.loads((folder / "reference.json").read_text("utf-8"))["lh"]["fits"][name]
    fit = mlesim.fit(getattr(series, name), pd.read_csv(folder / "lh.csv")["lh"])
    assert fit.loglik == pytest.approx(reference["loglik"], abs=1e-8)
    for ours, theirs in zip(fit.params, r_names.split(), strict=True):
        assert fit.params[ours] == pytest.approx(reference["estimates"][theirs], rel=1e-6)
        assert fit.se[ours] == pytest.approx(reference["se_observed"][theirs], rel=1e-4)


def test_autoregressions_are_least_squares():
    x = drawn(series.ar2, {"c": 1, "a": 0.5, "b": -0.3, "sigma": 2}, 1, 300).one(0)
    lags = np.column_stack([np.ones(300), np.r_[0, x[:-1]], np.r_[0, 0, x[:-2]]])
    fit = mlesim.fit(series.ar2, x)
    assert [*fit.params.values()][:3] == pytest.approx(np.linalg.lstsq(lags, x)[0], rel=1e-8)

    pairs = drawn(series.var1, {"a": [0.5, 0.2], "b": [-0.3, 0.4], "sigma": 1.5}, 1, 300).one(0)
    expected = np.linalg.lstsq(pairs[:-1], pairs[1:])[0].T.ravel()
    assert series.var1.sampler_path.compiled
    assert [*mlesim.fit(series.var1, pairs).params.values()][:4] == pytest.approx(expected, 1e-8)


def test_a_covariate_comes_from_its_column():
    model = mlesim.TimeSeriesModel(
        initial=lambda z: z,
        logpdf=lambda x, state, a, b, z: -((x - a * state - b * z) ** 2),
        update=lambda x: x,
        params={"a": mlesim.real, "b": mlesim.real},
        constants={"z": mlesim.real},
    )
    rain, y = np.random.default_rng(0).normal(size=(2, 30))
    fit = mlesim.fit(model.fix(z="rain"), pd.DataFrame({"rain": rain, "y": y}))
    expected = np.linalg.lstsq(np.column_stack([np.r_[rain[0], y[:-1]], rain]), y)[0]
    assert [*fit.params.values()] == pytest.approx(expected, rel=1e-8)


def highest_garch_peak(x):
    def loss(theta):
        omega, alpha, beta = theta
        if min(theta) < 0 or alpha + beta >= 1:
            return 1e10
        shocks = np.r_[omega / (1 - alpha - beta), omega + alpha * x[:-1] ** 2]
        return -series.normal_logpdf(x, 0, signal.lfilter([1], [1, -beta], shocks)).sum()

    starts = [(0.05, 0.05, 0.9), (0.5, 0.3, 0.2), (0.01, 0.01, 0.98), (0.2, 0.3, 0.65)]
    return -min(optimize.minimize(loss, s, method="Nelder-Mead", tol=1e-7).fun for s in starts)


@pytest.fixture(scope="module")
def returns():
    return drawn(series.garch, {"omega": 0.05, "alpha": 0.1, "beta": 0.85}, 11, 2000)


def test_garch_follows_the_size_of_the_returns(returns):
    x = returns.one(0)
    large, small = mlesim.fit(series.garch, x), mlesim.fit(series.garch, x / 100)
    assert large.loglik == pytest.approx(highest_garch_peak(x), abs=1e-6)
    for ours, theirs in ((small.params, large.params), (small.se, large.se)):
        assert ours == pytest.approx(theirs | {"omega": theirs["omega"] / 1e4}, rel=1e-8)


def test_an_estimate_depends_on_its_series_alone(returns):
    together = fit_samples(series.garch, returns)
    for k in (0, 7, 10):
        alone = fit_samples(series.garch, returns.take(slice(k, k + 1)))
        assert np.array_equal(alone.theta[:, 0], together.theta[:, k])
        assert np.array_equal(alone.se[:, 0], together.se[:, k])


def test_the_rival_peak_of_an_outlier_is_found():
    """On this series the first climb ends, with small standard errors, on a peak 2.9 lower."""
    x = drawn(series.garch, {"omega": 0.05, "alpha": 0.1, "beta": 0.85}, 56, 1000).one(50)
    x[500] = 12
    assert mlesim.fit(series.garch, x).loglik == pytest.approx(highest_garch_peak(x), abs=1e-6)


def test_a_study_labels_the_regimes_as_the_truth_does():
    theta = {"mu0": 3, "mu1": 0, "sigma": 1, "stay0": 0.9, "stay1": 0.7}
    study = mlesim.simulate(series.hidden_markov, theta, n=1000, replicates=12, workers=1)
    errors = study.performance().query("measure == 'rmse'")
    assert len(errors) == 5
    assert (errors["value"] < 0.15).all()


def test_least_squares_has_kendalls_bias():
    @mlesim.batched
    def least_squares(x):
        before, after = (v - v.mean(axis=1, keepdims=True) for v in (x[:, :-1], x[:, 1:]))
        return {"rho": (before * after).sum(axis=1) / (before**2).sum(axis=1)}

    theta = {"mean": 0, "rho": 0.5, "sigma2": 1}
    study = mlesim.simulate(
        series.ar1, theta, n=200, replicates=40_000, estimators={"ls": least_squares}, workers=1
    )
    bias = study.performance().query("measure == 'bias'").iloc[0]
    assert bias["mcse"] < 0.00035
    assert bias["value"] == pytest.approx(-(1 + 3 * 0.5) / 200, abs=3 * bias["mcse"])


def test_the_bound_on_a_long_series_comes_from_shorter_ones():
    bound = cramer_rao(series.ar1_from_zero.prepared(), np.array([0.6, 1.0]), 10**9)[0]
    assert bound == pytest.approx((0.64 / 10**9) ** 0.5, rel=0.01)


def test_a_root_near_one_is_still_regular():
    model = series.ar1_from_zero.prepared()
    assert np.isfinite(cramer_rao(model, np.array([0.999, 1.0]), 1600)).all()


def test_every_property_holds_for_an_autoregression():
    theta = {"mean": 10, "rho": 0.6, "sigma2": 2}
    result = mlesim.verify(series.ar1, theta, seed=0, workers=1)
    for name in ("model", "maximum", "invariance", *LIMIT_TOLERANCES):
        assert result[name].verdict == "holds"


def test_the_estimate_is_not_normal_at_a_unit_root():
    theta = {"rho": 1, "sigma": 1}
    result = mlesim.verify(series.ar1_from_zero, theta, properties="normality", seed=0, workers=1)
    assert result["normality"].verdict == "violated"
    assert "rho" in result["normality"].reason


def test_a_series_is_never_reordered():
    with pytest.raises(mlesim.InputError, match="independent rows"):
        mlesim.testing.assert_order_invariant(series.ar1, [1, 3, 2, 5, 4.0])


@settings(max_examples=5)
@given(strategies.thetas(series.garch))
def test_drawn_thetas_are_stationary(theta):
    assert theta["alpha"] + theta["beta"] < 1


@pytest.mark.parametrize("rewritten", [True, False], ids=["rewritten", "rounding bounded"])
def test_a_negative_binomial_series_does_not_climb_its_rounding_error(rewritten):
    """These counts are underdispersed, so the supremum is the Poisson limit."""
    x = np.array([4, 4, 1, 4, 4, 3, 6, 2, 5, 6, 10, 6, 6, 5, 5, 3, 2, 7, 3, 2])

    def logpdf(x, state, k):
        return stats.nbinom.logpmf(
            x, k, k / (k + state) if rewritten else np.sqrt((k / (k + state)) ** 2)
        )

    model = mlesim.TimeSeriesModel(
        initial=lambda m: m,
        logpdf=logpdf,
        update=lambda x, m: m + x / 100,
        params={"m": mlesim.positive, "k": mlesim.positive},
        support=mlesim.counts,
    )
    limit = optimize.minimize_scalar(
        lambda m: -stats.poisson.logpmf(x, m + np.r_[0, x[:-1]] / 100).sum(), (3, 5)
    )
    fit = mlesim.fit(model, x)
    # Where the rounding is only bounded, it may be up to 1e-4.
    assert fit.loglik == pytest.approx(-limit.fun, abs=1e-7 if rewritten else 1e-4)
    assert fit.params == pytest.approx({"m": limit.x, "k": np.inf}, rel=1e-5)


def test_the_last_step_to_a_maximum_keeps_a_strict_constraint():
    def likelihoods(x, state, low, high):
        return state * stats.poisson.pmf(x, low), (1 - state) * stats.poisson.pmf(x, high)

    def update(x, state, low, high, p, q):
        first, second = likelihoods(x, state, low, high)
        return (first * p + second * (1 - q)) / (first + second)

    model = mlesim.TimeSeriesModel(
        initial=lambda p, q: (1 - q) / (2 - p - q),
        logpdf=lambda x, state, low, high: np.log(sum(likelihoods(x, state, low, high))),
        update=update,
        params={
            "low": mlesim.positive,
            "high": mlesim.positive,
            "p": mlesim.unit,
            "q": mlesim.unit,
        },
        support=mlesim.counts,
    ).restrict(lambda low, high: low < high)
    x = np.random.default_rng(0).binomial(4, 0.5, (24, 20)).astype(float)
    low, high, *_ = fit_samples(model, ColumnSamples({"x": x})).peaks.point
    assert (low < high).all()


def test_the_bound_of_a_long_series_counts_its_start_only_once():
    """From zeros, the way up to the mean tells c from b as well as 7,000 further values do."""
    model, theta = series.ar2.at({"c": 5, "a": 0, "b": 0.4, "sigma": 0.1})
    n = 102_400
    mean = signal.lfilter([5], [1, 0, -0.4], np.ones(n))
    design = np.column_stack([np.ones(n), np.r_[0, mean[:-1]], np.r_[0, 0, mean[:-2]]])
    information = design.T @ design / 0.1**2 + np.diag([0, 1, 1]) * n / (1 - 0.4**2)
    expected = np.sqrt(np.diag(np.linalg.inv(information)))
    assert cramer_rao(model, theta, n)[:3] == pytest.approx(expected, rel=0.01)
