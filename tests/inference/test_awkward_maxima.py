"""Maxima on sloping edges, on curved ends of the support, on kinks, and beside spikes."""

import gc
import math
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import mlesim
from mlesim import Model, positive, real
from mlesim.distributions import ColumnSamples
from mlesim.inference import fit_samples
from mlesim.inference.multistart.search import Search

DROP = stats.chi2.ppf(0.95, 1) / 2


def bell(x, mean, sd):
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("seed", range(3))
def test_a_log_binomial_maximum_with_a_fitted_probability_of_one(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((30, 3)), columns=[*"abc"])
    data["y"] = 1 * (data["a"] + data["b"] + 0.3 * rng.normal(size=30) > 0.9)
    design, y = sm.add_constant(data[[*"abc"]]).to_numpy(), data["y"].to_numpy()

    def depth(coefficients):
        eta = np.minimum(design @ coefficients, -1e-300)
        return -np.where(y == 1, eta, np.log(-np.expm1(eta))).sum()

    def slope(coefficients):  # Differences would straddle the edge.
        eta = np.minimum(design @ coefficients, -1e-100)
        return -np.where(y == 1, 1, np.exp(eta) / np.expm1(eta)) @ design

    inside = optimize.LinearConstraint(design, ub=0)
    best = optimize.minimize(depth, [-1, 0, 0, 0], jac=slope, constraints=inside, tol=1e-12)
    fit = mlesim.fit(mlesim.regression("bernoulli", "y ~ a + b + c", data, link="log"), data)
    assert (fit.status, fit.loglik) == ("boundary", pytest.approx(-best.fun, abs=1e-5))
    assert np.isnan(list(fit.se.values())).all()


def test_a_multinomial_with_an_empty_last_cell():
    def loglik(counts, a, b):
        return special.xlogy(counts, [a, b, 1 - a - b]).sum() if a + b <= 1 else -np.inf

    params = dict.fromkeys("ab", mlesim.unit)
    model = mlesim.JointModel(loglik, params=params, size=lambda counts: int(counts.sum()))
    fit = mlesim.fit(model, np.array([12, 28, 0]))
    assert (fit.status, fit.params) == ("boundary", pytest.approx({"a": 0.3, "b": 0.7}, abs=1e-5))
    for a in fit.confint()["a"]:
        assert fit.loglik - special.xlogy([12, 28], [a, 1 - a]).sum() == pytest.approx(DROP, 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_pareto_with_every_parameter_free(seed):
    x = stats.pareto(1.5, 10, 3).rvs(60, random_state=seed)

    def depth(log_scale):  # The support begins at the least value, and the shape has a formula.
        logs = np.log1p((x - x.min()) / np.exp(log_scale))
        return -np.sum(-np.log(logs.mean()) - log_scale - (1 / logs.mean() + 1) * logs)

    best = optimize.minimize_scalar(depth, bounds=(-3, 8))
    fit = mlesim.fit(mlesim.from_scipy(stats.pareto), x)
    assert (fit.status, fit.loglik) == ("ok", pytest.approx(-best.fun, abs=1e-5))


def test_a_truncated_normal_with_every_parameter_free():
    x = stats.truncnorm(-1, 2, 5, 2).rvs(80, random_state=0)

    def depth(v):
        ends = (np.array([x.min() - 1e-12, x.max() + 1e-12]) - v[0]) / v[1]
        return -stats.truncnorm.logpdf(x, *ends, *v).sum()

    best = optimize.minimize(depth, [5, 2], method="Nelder-Mead", tol=1e-9)
    fit = mlesim.fit(mlesim.from_scipy(stats.truncnorm), x)
    assert (fit.status, fit.loglik) == ("ok", pytest.approx(-best.fun, abs=1e-4))


@pytest.mark.parametrize("n", [20, 400])
def test_the_highest_of_the_kinks_at_the_observations(n):
    model = Model(
        lambda x, m, s, p: np.log(p * (1 - p) / s) - np.where(x < m, p - 1, p) * (x - m) / s,
        params={"m": real, "s": positive, "p": mlesim.unit},
    ).prepared()
    x = stats.laplace_asymmetric(0.7).rvs((40, n), random_state=0)
    gaps = x[:, None] - x[..., None]
    sides = np.sqrt(np.maximum(gaps, 0).mean(axis=2)) + np.sqrt(np.maximum(-gaps, 0).mean(axis=2))
    best = -n * (1 + 2 * np.log(sides.min(axis=1)))
    fits = mlesim.inference.fit_samples(model, mlesim.distributions.ColumnSamples({"x": x}))
    np.testing.assert_allclose(fits.loglik, best, atol=1e-5)


mixture = Model(
    lambda x, w, m1, s1, m2, s2: np.log(w * bell(x, m1, s1) + (1 - w) * bell(x, m2, s2)),
    params={"w": mlesim.interval(0, 0.5), "m1": real, "s1": positive, "m2": real, "s2": positive},
)


def test_a_peak_on_two_close_values_is_passed_over():
    levels = (np.arange(12) + 0.5) / 12
    x = np.r_[stats.norm.ppf(levels[::2], 4), stats.norm.ppf(levels), -1.70, -1.701]
    on_pair = np.log(0.1 * bell(x, -1.7005, 5e-4) + 0.9 * bell(x, x[:-2].mean(), x[:-2].std()))
    fit = mlesim.fit(mixture, x)
    assert fit.status == "ok"
    assert fit.loglik < on_pair.sum()
    assert fit.params["m1"] == pytest.approx(4, abs=0.5)


def test_a_small_cluster_far_from_the_rest_is_not():
    x = np.r_[stats.norm.ppf((np.arange(40) + 0.5) / 40), 99.8, 100, 100.3]
    assert mlesim.fit(mixture, x).params["m1"] == pytest.approx(100.1 / 3 + 200 / 3, abs=1e-4)


def test_a_restricted_weight_does_not_trap_the_other_labelling():
    def mass(x, rate):
        return np.exp(-rate) * rate**x / special.gamma(x + 1)

    model = Model(
        lambda x, w, a, b: np.log(w * mass(x, a) + (1 - w) * mass(x, b)),
        lambda rng, size, w, a, b: rng.poisson(np.where(rng.random(size) < w, a, b)),
        {"w": mlesim.interval(0, 0.5), "a": positive, "b": positive},
        mlesim.counts,
    ).prepared()
    theta = np.array([0.35, 40, 65])
    fits = mlesim.inference.fit_samples(model, model.draw(np.random.default_rng(0), theta, 64, 800))
    assert (fits.loglik >= fits.likelihood.value(np.tile(theta[:, None], 64))).all()


@pytest.mark.parametrize("degree", [2, 3])
def test_profile_intervals_of_a_polynomial_in_the_calendar_year(degree):
    year = np.arange(1995, 2021)
    centred = (year - 2008) / 10
    y = np.random.default_rng(0).poisson(np.exp(3 + 0.3 * centred - 0.2 * centred**2))
    data, terms = pd.DataFrame({"year": year, "y": y}), ["year", "I(year ** 2)", "I(year ** 3)"]
    fit = mlesim.fit(mlesim.regression("poisson", "y ~ " + " + ".join(terms[:degree]), data), data)
    design = np.vander(centred, degree + 1, increasing=True)
    for power, (name, limits) in enumerate(fit.confint().items()):
        # That coefficient is this combination of those of the centred polynomial.
        weights = np.array(
            [math.comb(k, power) * (-2008.0) ** (k - power) / 10**k for k in range(degree + 1)]
        )
        free = np.linalg.svd(weights[None])[2][1:].T
        for limit in limits:
            offset = design @ (weights * limit / (weights @ weights))
            held = sm.GLM(y, design @ free, sm.families.Poisson(), offset=offset).fit(tol=1e-12)
            assert fit.loglik - held.llf == pytest.approx(DROP, abs=1e-4), name


def test_the_estimate_on_a_level_ridge_to_an_edge_has_the_reported_likelihood():
    fit = mlesim.fit(mlesim.zero_inflated("bernoulli"), [0, 1, 1, 0, 0])
    assert fit.params["p"] * (1 - fit.params["zero"]) == pytest.approx(2 / 5)


@pytest.mark.parametrize(("df", "centre", "width"), [(0.3, 10, 1e-5), (0.2, 5, 0.2)])
def test_a_clear_peak_that_fits_badly_is_not_trusted(df, centre, width):
    """The climb from the median ends on the larger cluster, but the tighter one is likelier."""
    heavy = mlesim.Model(
        lambda x, loc, scale: stats.t.logpdf(x, df, loc, scale),
        params={"loc": mlesim.real, "scale": mlesim.positive},
    )
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, 100), rng.normal(centre, width, 90)]
    tight = optimize.minimize_scalar(
        lambda s: -stats.t.logpdf(x, df, x[100:].mean(), np.exp(s)).sum()
    )
    assert mlesim.fit(heavy, x).loglik >= -tight.fun


def test_a_clear_peak_that_fits_well_needs_no_further_starts(monkeypatch):
    model = mlesim.Model(
        lambda x, a, b, loc, scale: stats.johnsonsu.logpdf(x, a, b, loc, scale),
        params={
            "a": mlesim.real,
            "b": mlesim.positive,
            "loc": mlesim.real,
            "scale": mlesim.positive,
        },
    )
    x = stats.johnsonsu(-1, 1.5).rvs(2000, random_state=0)
    monkeypatch.setattr(Search, "many_climbs", None)
    assert (
        mlesim.fit(model, x).loglik
        >= stats.johnsonsu.logpdf(x, *stats.johnsonsu.fit(x)).sum() - 1e-6
    )


def test_a_mixture_passes_over_spurious_peaks_though_no_climb_meets_a_spike():
    theta = {"weight": [0.6, 0.4], "mu": [0, 3], "sigma": [1.4, 1]}
    study = mlesim.simulate(mlesim.mixture("normal", "normal"), theta, n=100, replicates=100)
    wide = study.estimates.pivot(index="replicate", columns="parameter", values="estimate")
    for k in "01":  # No component is a narrow peak on two or three values.
        assert not ((wide[f"weight[{k}]"] < 0.035) & (wide[f"sigma[{k}]"] < 0.05)).any()


def test_a_large_sample_does_not_keep_a_flat_saddle():
    """A first climb often ends where the two components coincide."""
    model = mlesim.mixture("normal", "normal").reparameterize(
        {"weight": mlesim.simplex(2), "mu": mlesim.ordered(2), "sd": positive},
        sigma=lambda sd: [sd, sd],
    )
    model.single_peaked = None  # As for a density of one's own, of which nothing is known.
    rng = np.random.default_rng(0)
    x = rng.normal(size=(128, 1600)) + 3 * (rng.random((128, 1600)) > 0.3)
    at_truth = np.log(0.3 * stats.norm.pdf(x) + 0.7 * stats.norm.pdf(x, 3)).sum(axis=1)
    assert (fit_samples(model, ColumnSamples({"x": x})).loglik >= at_truth).all()


def test_a_search_frees_its_samples_without_the_garbage_collector():
    samples = ColumnSamples({"x": np.random.default_rng(0).weibull(2, (3, 20))})
    alive = weakref.ref(samples)
    gc.disable()
    try:
        fit_samples(mlesim.models.weibull, samples)
        del samples
        assert alive() is None
    finally:
        gc.enable()
