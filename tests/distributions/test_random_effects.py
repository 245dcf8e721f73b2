"""Mixed models against lme4 and metafor, dense matrices, direct integration and theory."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import mlesim
from benchmarks.calibration.composed import mixed
from mlesim import InputError, regression
from mlesim.inference.fits import fit_samples

SD, SLOPE_SD, CORR = "sd[Intercept]", "sd[x]", "corr[Intercept,x]"
ONE = {"Intercept": 0.3, "x": 0.5, SD: 0.9}
TWO = ONE | {SLOPE_SD: 0.6, CORR: -0.4}


def design(sizes, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    columns = {"x": rng.normal(size=len(g)), "z": rng.normal(size=len(g))}
    return pd.DataFrame({"g": g, **columns, "se": np.exp(rng.normal(size=len(g)))})


UNEQUAL = design([1, 2, 7, 3, 1, 4, 12, 2, 5, 3])


def drawn(model, theta, n, count=1, seed=1):
    model, values = model.at(theta)
    return model.draw(np.random.default_rng(seed), values, count, n)


def covariance(theta):
    if SLOPE_SD not in theta:
        return np.array([[theta[SD] ** 2]])
    sds = np.array([theta[SD], theta[SLOPE_SD]])
    return np.outer(sds, sds) * [[1, theta[CORR]], [theta[CORR], 1]]


def dense(data, theta):
    """The design matrix and the covariance of all the rows of a linear model."""
    x, effects = np.column_stack([np.ones(len(data)), data.x]), covariance(theta)
    z, same = x[:, : len(effects)], data.g.to_numpy() == data.g.to_numpy()[:, None]
    errors = np.ones(len(data)) * theta.get("sigma", data.se.to_numpy()) ** 2
    return x, z @ effects @ z.T * same + np.diag(errors)


def dense_loglik(data, theta, restricted=False):
    x, v = dense(data, theta)
    value = stats.multivariate_normal(x @ [theta["Intercept"], theta["x"]], v).logpdf(data.y)
    penalty = np.linalg.slogdet(x.T @ np.linalg.solve(v, x) / (2 * np.pi))[1] / 2
    return value - restricted * penalty


def differences(function, theta, step=1e-3):
    """The value, gradient and Hessian of a function of a dict."""
    centre, moves = np.array(list(theta.values()), dtype=float), step * np.eye(len(theta))

    def at(move):
        return function(dict(zip(theta, centre + move, strict=True)))

    score = [(at(a) - at(-a)) / (2 * step) for a in moves]
    hessian = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for b in moves] for a in moves]
    return at(0), np.array(score), np.array(hessian) / (4 * step**2)


def assert_derivatives(likelihood, theta, function, tolerance):
    point = np.array([[value] for value in theta.values()], dtype=float)
    found, by_group = (f(point, point * 0 + 1) for f in (likelihood.derivatives, likelihood.terms))
    for ours, parts, theirs in zip(found, by_group, differences(function, theta), strict=True):
        scale = max(np.abs(theirs).max() * (np.ndim(theirs) > 0), 1)
        assert ours[..., 0] == pytest.approx(theirs, abs=tolerance * scale)
        assert parts.sum(axis=-1) == pytest.approx(ours, abs=1e-9 * scale)


# Published fits.


@pytest.fixture(scope="module")
def published(shared_data):
    reference = json.loads((shared_data / "models" / "reference.json").read_text())
    return lambda name: (
        pd.read_csv(shared_data / "models" / f"{name}.csv"),
        reference[name]["fits"],
    )


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize(("key", "random"), [("intercept", "1"), ("slope", "1 + Days")])
def test_sleepstudy_agrees_with_lme4(published, key, random, method):
    data, fits = published("sleepstudy")
    data, theirs = data.sample(frac=1, random_state=0), fits[f"{key}_{method}"]
    model = regression("normal", "Reaction ~ Days", data, groups="Subject", random=random)
    fit = mlesim.fit(model, data, method=method)
    assert fit.n == 18
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=1e-8)
    assert [*fit.params.values()] == pytest.approx([*theirs["estimates"].values()], rel=1e-6)
    se = theirs["se"] | theirs["se_observed"]
    assert [*fit.se.values()] == pytest.approx([*se.values()], rel=1e-6)


def test_cbpp_agrees_with_lme4(published):
    data, fits = published("cbpp")
    model = regression("binomial", "incidence ~ C(period)", data, groups="herd", trials="size")
    fit, theirs = mlesim.fit(model, data), fits["agq25"]
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=1e-4)
    assert [*fit.params.values()] == pytest.approx([*theirs["estimates"].values()], rel=1e-4)
    assert [*fit.se.values()] == pytest.approx([*theirs["se_observed"].values()], rel=1e-3)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_bcg_agrees_with_metafor(published, method):
    data, fits = published("bcg")
    data, theirs = data.assign(se=data.vi**0.5), fits[method]
    model = regression(mlesim.models.normal.fix(sigma="se"), "yi ~ 1", data, groups="trial")
    fit = mlesim.fit(model, data, method=method, se="expected")
    mu, tau = fit.params.values()
    assert fit.loglik == pytest.approx(theirs.get("loglik_lme4_convention", theirs["loglik"]))
    assert [mu, tau**2] == pytest.approx([*theirs["estimates"].values()], rel=1e-7)
    se = [fit.se["Intercept"], 2 * tau * fit.se[SD]]
    assert se == pytest.approx([*theirs["se"].values()], rel=1e-6)


# The likelihood.


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize(("known", "theta"), [({}, TWO | {"sigma": 0.7}), ({"sigma": "se"}, TWO)])
def test_linear_likelihood_is_that_of_dense_matrices(known, theta, restricted):
    model = regression("normal", "y ~ x", UNEQUAL, groups="g", random="1 + x", **known).prepared()
    data = drawn(model, theta, 10).one(0).sample(frac=1, random_state=0)
    likelihood = (model.restricted_likelihood if restricted else model.likelihood)(model.read(data))
    assert_derivatives(likelihood, theta, lambda at: dense_loglik(data, at, restricted), 1e-4)


def integrated(data, theta, row_loglik):
    """By the trapezoid rule over the effects' own distribution."""
    factor = np.linalg.cholesky(covariance(theta))
    axis, step = np.linspace(-7, 7, 1401 if len(factor) == 1 else 71, retstep=True)
    u = np.stack(np.meshgrid(*[axis] * len(factor)), axis=-1).reshape(-1, len(factor))
    x = np.array([np.ones(len(data)), data.x])
    eta = (theta["Intercept"], theta["x"]) @ x + u @ factor.T @ x[: len(factor)]
    groups = row_loglik(data, eta, theta) @ pd.get_dummies(data.g).to_numpy(float)
    weights = (stats.norm.logpdf(u) + np.log(step)).sum(axis=1, keepdims=True)
    return special.logsumexp(groups + weights, axis=0).sum()


def logistic_rows(data, eta, theta):
    return special.log_expit((2 * data.y.to_numpy() - 1) * eta)


def censored_weibull_rows(data, eta, theta):
    z = theta["shape"] * (np.log(data.y.to_numpy()) - eta)
    return data.event.to_numpy() * (z + np.log(theta["shape"] / data.y.to_numpy())) - np.exp(z)


def varying_sd_rows(data, eta, theta):
    log_sd = theta["sigma.Intercept"] + theta["sigma.z"] * data.z.to_numpy()
    return -(((data.y.to_numpy() - eta) / np.exp(log_sd)) ** 2 + np.log(2 * np.pi)) / 2 - log_sd


def poisson_rows(data, eta, theta):
    return data.y.to_numpy() * eta - np.exp(eta) - special.gammaln(data.y.to_numpy() + 1)


UNTRACED = mlesim.Model(
    lambda x, rate: x * np.log(rate) - rate - np.vectorize(math.lgamma)(x + 1),
    lambda rng, size, rate: rng.poisson(rate, size),
    {"rate": mlesim.positive},
    mlesim.counts,
)


@pytest.mark.parametrize(
    ("family", "formula", "options", "theta", "rows"),
    [
        ("bernoulli", "y ~ x", {}, ONE, logistic_rows),
        # Most groups then have only one outcome, and a posterior that is far from normal.
        ("bernoulli", "y ~ x", {}, ONE | {SD: 8.0}, logistic_rows),
        ("bernoulli", "y ~ x", {"random": "1 + x"}, TWO, logistic_rows),
        (
            mlesim.censored("weibull", at=2),
            "y + event ~ x",
            {},
            ONE | {"shape": 1.5},
            censored_weibull_rows,
        ),
        (
            "normal",
            "y ~ x",
            {"formulas": {"sigma": "~ z"}},
            ONE | {"sigma.Intercept": 0.1, "sigma.z": 0.3},
            varying_sd_rows,
        ),
        (UNTRACED, "y ~ x", {}, ONE, poisson_rows),
    ],
)
def test_quadrature_is_that_of_direct_integration(family, formula, options, theta, rows):
    model = regression(family, formula, UNEQUAL, groups="g", **options).prepared()
    assert model.path.compiled == (family is not UNTRACED)
    data = drawn(model, theta, 10).one(0)
    likelihood, theta = model.likelihood(model.read(data)), {k: theta[k] for k in model.params}
    assert_derivatives(likelihood, theta, lambda at: integrated(data, at, rows), 2e-3)


def test_the_sandwich_is_by_group():
    model = regression("normal", "y ~ x", UNEQUAL, groups="g").fix(**{SD: 0.9, "sigma": 1})
    data = drawn(model, {"Intercept": 0, "x": 1}, 10).one(0)
    fit = mlesim.fit(model, data, se="sandwich")
    x, v = dense(data, {SD: 0.9, "sigma": 1})
    weighted, residuals = np.linalg.solve(v, x), data.y.to_numpy() - x @ [*fit.params.values()]
    scores = pd.DataFrame(weighted * residuals[:, None]).groupby(data.g).sum().to_numpy()
    bread = np.linalg.inv(x.T @ weighted)
    assert [*fit.se.values()] == pytest.approx(np.diag(bread @ scores.T @ scores @ bread) ** 0.5)


# Edges, and the highest maximum.


@pytest.mark.parametrize(("method", "ratio"), [("ml", 30 / 29), ("reml", 1)])
def test_a_variance_is_0_just_when_the_f_ratio_says_so(method, ratio):
    model = regression("normal", "y ~ 1", design([5] * 30), groups="g")
    samples = drawn(model, {"Intercept": 0, SD: 0, "sigma": 1}, 30, count=300)
    found = mlesim.mle(method=method).at(model.prepared()).apply(samples, 0.95)
    y = samples.rows.values.reshape(-1, 30, 5)
    f = 5 * y.mean(axis=2).var(axis=1, ddof=1) / y.var(axis=2, ddof=1).mean(axis=1)
    assert np.array_equal(found.status, f < ratio)
    assert np.array_equal(found.estimate[1] == 0, f < ratio)


def highest(data, starts, theta_of):
    searches = (
        optimize.minimize(lambda u: -dense_loglik(data, theta_of(u)), start) for start in starts
    )
    return -min(search.fun for search in searches)


def test_profile_interval_from_a_variance_of_0():
    data = design([3] * 6).assign(y=np.tile([-1.0, 0.2, 0.9], 6) + np.arange(18) / 50)
    fit = mlesim.fit(regression("normal", "y ~ x", data, groups="g"), data)
    low, high = fit.confint(method="profile")[SD]
    assert (fit.status, fit.params[SD], low) == ("boundary", 0, 0)
    top = highest(
        data, [[0, 0, 1]], lambda u: {"Intercept": u[0], "x": u[1], SD: high, "sigma": u[2]}
    )
    assert 2 * (fit.loglik - top) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_no_search_is_trapped_at_a_slope_variance_of_0():
    model = regression("normal", "y ~ x", design([5] * 30), groups="g", random="1 + x")
    samples = drawn(model, TWO | {SLOPE_SD: 0, "sigma": 1}, 30, count=300)
    fits = fit_samples(model, samples)
    # From an sd of 0, one sign of the correlation always leads uphill.
    assert (fits.theta[3] > 1e-5).all()
    assert np.array_equal(fits.status, np.abs(fits.theta[4]) == 1)
    assert 0.3 < fits.status.mean() < 0.9


def test_the_higher_of_two_peaks_is_found():
    table = design([1, 1, 1, 2, 2, 30, 30])
    model = regression("normal", "y ~ x", table, groups="g")
    samples = drawn(model, ONE | {"sigma": 1}, 7, count=500)
    fits = fit_samples(model, samples)
    for sd in (0, 0.1, 0.3, 1, 2):
        assert (fit_samples(model.fix(**{SD: sd}), samples).loglik < fits.loglik + 1e-8).all()


def test_three_effects_keep_a_valid_correlation_matrix():
    model = regression("normal", "y ~ x", design([6] * 12), groups="g", random="1 + x + z")
    theta = TWO | {"sd[z]": 0.1, "corr[Intercept,z]": 0, "corr[x,z]": 0, "sigma": 1}
    with pytest.raises(InputError, match="no random effects can have the correlations"):
        model.at(theta | {"corr[Intercept,z]": 0.9, "corr[x,z]": 0.9})
    fits = fit_samples(model, drawn(model, theta, 12, count=10))
    a, b, c = fits.theta[5:8]
    determinant = 1 + 2 * a * b * c - a * a - b * b - c * c
    assert np.array_equal(fits.status, np.abs(determinant) < 1e-10)
    assert fits.status.any()
    assert (determinant > -1e-10).all()


# Data.


def clusters(rng, size):
    g = np.repeat(np.arange(size), rng.integers(1, 8, size))
    return {"g": g, "x": (np.arange(size) % 2)[g]}


@pytest.mark.parametrize(("family", "theta"), [("normal", ONE | {"sigma": 1}), ("bernoulli", ONE)])
def test_an_estimate_depends_on_its_own_sample_alone(family, theta):
    model = regression(family, "y ~ x", clusters, groups="g").prepared()
    samples = drawn(model, theta, 24, count=5)
    together = fit_samples(model, samples)
    assert len({len(samples.one(k)) for k in range(5)}) > 1
    for k in range(5):
        alone = fit_samples(model, samples.take(np.array([k])))
        assert np.array_equal(alone.theta[:, 0], together.theta[:, k])
        assert samples.one(k).groupby("g").x.first().sum() == 12
    assert mlesim.fit(model, samples.one(3)).loglik == pytest.approx(together.loglik[3])


def test_draws_have_the_stated_covariance():
    table, theta = design([2, 3]), TWO | {"sigma": 0.5}
    samples = drawn(regression("normal", "y ~ x", table, groups="g", random="x"), theta, 2, 40_000)
    assert np.cov(samples.rows.values.T) == pytest.approx(dense(table, theta)[1], abs=0.04)


def test_n_counts_groups_past_those_of_the_design():
    model = regression("bernoulli", "y ~ x", UNEQUAL, groups="g")
    assert (
        drawn(model, ONE, 20).one(0).groupby("g").size().tolist()
        == [*UNEQUAL.groupby("g").size()] * 2
    )


@pytest.mark.parametrize(
    "label",
    [
        lambda g: [f"school {k}" + " " * (row % 2) for row, k in enumerate(g)],
        lambda g: pd.Categorical(g, categories=range(99, -1, -1)),
        lambda g: pd.to_datetime(g, unit="D"),
        lambda g: [(k % 2, k) for k in g],
        lambda g: g / 8 - 1,
    ],
)
def test_labels_of_any_type(label):
    model = regression("normal", "y ~ x", UNEQUAL, groups="g")
    data = drawn(model, ONE | {"sigma": 1}, 10).one(0)
    other = data.assign(g=label(data.g)).sample(frac=1, random_state=0)
    fit = mlesim.fit(regression("normal", "y ~ x", other, groups="g"), other)
    assert fit.params == pytest.approx(mlesim.fit(model, data).params)


def test_a_store_extends(tmp_path):
    model = regression("normal", "y ~ x", clusters, groups="g")

    def study(replicates, **options):
        theta = ONE | {"sigma": 1}
        return mlesim.simulate(model, theta, n=8, replicates=replicates, workers=1, **options)

    study(20, store=tmp_path / "store")
    assert study(300, store=tmp_path / "store").estimates.equals(study(300).estimates)


@pytest.mark.parametrize(
    ("family", "data", "options", "message"),
    [
        ("normal", UNEQUAL, {"groups": ["g", "z"]}, "crossed and nested"),
        ("normal", UNEQUAL, {"groups": "g/z"}, "crossed and nested"),
        ("normal", UNEQUAL, {"random": "(1 | g) + (1 | z)"}, "crossed and nested"),
        ("normal", UNEQUAL, {"groups": None, "random": "1"}, "needs the column of the groups"),
        ("normal", UNEQUAL, {"groups": "x"}, "cannot also be in a formula"),
        ("normal", UNEQUAL, {"random": "x + I(2 * x)"}, "collinear"),
        ("poisson", UNEQUAL, {"random": "x * z"}, "4 random effects .* 3 otherwise"),
        ("normal", UNEQUAL, {"random": "x * z * se"}, "8 random effects .* 5 for a linear"),
        ("normal", UNEQUAL.assign(g=UNEQUAL.g.replace(3, np.nan)), {}, "has no group"),
        ("normal", lambda rng, size: clusters(rng, size // 2), {}, "size counts groups"),
        (mlesim.censored("weibull", stop_share=0.5), UNEQUAL, {}, "ties the groups together"),
        ("uniform", UNEQUAL, {}, "a kink or a jump"),
    ],
)
def test_refusals(family, data, options, message):
    with pytest.raises(InputError, match=message):
        regression(family, "y ~ x", data, **{"groups": "g"} | options)


def test_groups_of_one_row_cannot_give_two_variances():
    data = design([1] * 9).assign(y=np.arange(9.0) ** 2)
    with pytest.raises(InputError, match="Each group in 'g' has one row"):
        mlesim.fit(regression("normal", "y ~ x", data, groups="g"), data)


def test_reml_is_refused_without_a_normal_response():
    model = regression("bernoulli", "y ~ x", UNEQUAL, groups="g")
    with pytest.raises(InputError, match="needs a linear mixed model"):
        mlesim.fit(model, drawn(model, ONE, 10).one(0), method="reml")


# Verdicts.


def test_verify_holds_for_a_linear_mixed_model():
    case = mixed.MODELS["linear mixed model"]
    assert mlesim.verify(case.model, case.thetas[0], max_n=1600, workers=1).ok


def test_verify_finds_that_quasi_likelihood_is_inconsistent():
    (case,) = mixed.DEFECTS.values()
    options = {"properties": ["consistency"], "max_n": 1600, "workers": 1}
    found = mlesim.verify(case.model, case.theta, estimator=case.estimator, **options)
    assert found["consistency"].verdict == "violated"


def test_verify_finds_that_a_variance_at_0_is_not_normal():
    model = regression("normal", "y ~ 1", design([2]), groups="g")
    theta = {"Intercept": 0, SD: 0, "sigma": 1}
    found = mlesim.verify(model, theta, properties=["normality"], workers=1)["normality"]
    assert found.verdict == "violated"
    assert SD in found.reason
