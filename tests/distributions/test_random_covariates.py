"""Covariates that are drawn afresh in each replicate."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import mlesim
from mlesim import InputError, censored, regression, truncated
from mlesim.inference import fit_samples


def people(rng, size):
    return {
        "x": rng.normal(size=size),
        "arm": rng.choice(["a", "b", "c"], size, p=[0.6, 0.3, 0.1]),
        "years": rng.uniform(1, 3, size),
    }


def replicates_of(study, estimator="mle"):
    for replicate, rows in study.estimates.query("estimator == @estimator").groupby("replicate"):
        yield study.sample(replicate=replicate), rows.set_index("parameter")


def test_each_replicate_is_fitted_on_its_own_covariates():
    formula = "y ~ I(x**2) + arm"
    model = regression("poisson", formula, people, exposure="years")
    study = mlesim.simulate(model, dict.fromkeys(model.params, 0.2), n=80, replicates=4)
    for sample, rows in replicates_of(study):
        other = smf.poisson(formula, sample, exposure=sample.years).fit(disp=0, tol=1e-12)
        assert sorted(rows.estimate) == pytest.approx(sorted(other.params), 1e-6)
    assert not set(study.sample(replicate=0).x) & set(study.sample(replicate=1).x)


def test_the_information_averages_over_the_covariates_law():
    model = regression("poisson", "y ~ x", people, exposure="years")
    expected = 2 * np.exp(0.5 + 0.5**2 / 2) * np.array([[1, 0.5], [0.5, 1 + 0.5**2]])
    # Four standard errors of the average over 2**19 rows.
    np.testing.assert_allclose(model.information({"Intercept": 0.5, "x": 0.5}), expected, 0.02)


def test_a_missing_category_has_no_estimate_and_spoils_no_other():
    model = regression("normal", "y ~ x + arm", people)
    study = mlesim.simulate(model, dict.fromkeys(model.params, 1), n=12, replicates=40)
    lacking = 0
    for sample, rows in replicates_of(study):
        other = smf.ols("y ~ x + arm", sample).fit()
        assert rows.estimate["x"] == pytest.approx(other.params["x"])
        assert rows.se["x"] == pytest.approx(other.bse["x"] * np.sqrt(other.df_resid / 12))
        assert np.isnan(rows.estimate["arm[T.c]"]) == (not {"a", "c"} <= set(sample.arm))
        assert (rows.status["x"] == "no_mle") == (sample.arm.nunique() < 3)
        lacking += sample.arm.nunique() < 3
    assert lacking and "arm[T.c] undetermined" in str(study)


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ x", people),
        ("y ~ x + years", {"x": [0, 1, 3], "years": [1, 1, 2]}),
        ("np.log(y) ~ x", people),
    ],
)
def test_another_regression_fits_the_columns_that_it_names(formula, data):
    true = regression("lognormal", "y ~ x + arm", people)
    other = {"other": regression("normal", formula, data)}
    theta = dict.fromkeys(true.params, 0.5)
    study = mlesim.simulate(true, theta, n=40, replicates=3, estimators=other)
    for sample, rows in replicates_of(study, "other"):
        assert rows.estimate["x"] == pytest.approx(smf.ols(formula, sample).fit().params["x"])


def test_an_estimate_depends_on_its_sample_alone():
    model = regression("bernoulli", "y ~ x + arm", people).prepared()
    theta, rng = np.full(4, 0.3), np.random.default_rng(0)
    first, second = (model.draw(rng, theta, 5, 60) for _ in range(2))
    joined = first.join([first.take(slice(3, None)), second])
    tables = [joined.one(k) for k in range(joined.count)]
    together = fit_samples(model, joined).theta
    assert np.array_equal(together[:, 2:], fit_samples(model, second).theta)
    assert np.array_equal(together, fit_samples(model, model.read_batch(tables)).theta)


def test_entry_and_censoring_times_may_be_columns():
    def lives(rng, size):
        entry = rng.uniform(0, 2, size)
        return pd.DataFrame({"x": rng.normal(size=size), "entry": entry, "end": entry + 1})

    model = regression(censored(truncated("exponential", low="entry"), at="end"), "time ~ x", lives)
    study = mlesim.simulate(model, {"Intercept": 0, "x": 0}, n=2000, replicates=2)
    sample = study.sample(replicate=1)
    assert (sample.time > sample.entry).all()
    assert (sample.time == sample.end).equals(sample.event == 0)
    expected = (1 - np.exp(-1)) * np.eye(2)
    np.testing.assert_allclose(model.information({"Intercept": 0, "x": 0}), expected, atol=0.005)


def test_each_replicate_stops_at_its_own_failure():
    model = regression(censored("weibull", stop_after=12), "time ~ x", people)
    study = mlesim.simulate(model, {"Intercept": 0, "x": 1, "shape": 2}, n=20, replicates=5)
    assert [sample.event.sum() for sample, _ in replicates_of(study)] == [12] * 5


@pytest.mark.parametrize(
    ("logpdf", "support", "law"),
    [
        (
            lambda x, a: np.log(x / a**2) - x**2 / (2 * a**2),
            "positive",
            lambda a: stats.rayleigh(0, a),
        ),
        (lambda x, a: np.log(a) - (a + 1) * np.log1p(x), "positive", stats.lomax),
        (lambda x, a: np.log(a / 2) - a * np.abs(x), "real", lambda a: stats.laplace(0, 1 / a)),
    ],
    ids=["a scale", "a shape", "a rate on the whole line"],
)
def test_a_density_without_a_sampler_is_drawn_at_each_rows_value(logpdf, support, law):
    family = mlesim.Model(logpdf, None, {"a": mlesim.positive}, getattr(mlesim, support))
    model = regression(family, "y ~ x", people).prepared()
    sample = model.draw(np.random.default_rng(0), np.array([1.0, 0.5]), 2, 500).one(1)
    assert stats.kstest(law(np.exp(1 + 0.5 * sample.x)).cdf(sample.y), "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("right", "function", "message"),
    [
        ("x", lambda rng, size: rng.normal(size=size), "must return a dict"),
        ("x", lambda rng, size: {"x": rng.normal(size=100)}, "returned 100 rows"),
        ("x", lambda size: {}, "called as f"),
        ("x", lambda rng, size: {"x": np.linspace(0, 1, size)}, "in a pattern"),
        ("x", lambda rng, size: {"x": np.repeat([0, 1], size // 2)}, "in a pattern"),
        ("x", lambda rng, size: {"x": np.random.default_rng().random(size)}, "same seed"),
        ("I(x - x.mean())", people, "depends on the other rows"),
    ],
)
def test_what_would_go_wrong_in_silence_is_refused(right, function, message):
    with pytest.raises(InputError, match=message):
        regression("normal", f"y ~ {right}", function)


def test_a_spline_continues_past_the_rows_that_fixed_it():
    model = regression("normal", "y ~ bs(x, df=3)", people)
    frame = pd.DataFrame({"x": np.linspace(-9, 9, 20), "y": np.cos(np.arange(20))})
    cubic = smf.ols("y ~ x + I(x**2) + I(x**3)", frame).fit()
    assert mlesim.fit(model, frame).loglik == pytest.approx(cubic.llf)


@pytest.mark.parametrize(("family", "formulas"), [("normal", {}), ("weibull", {"shape": "~ arm"})])
def test_summed_derivatives_are_the_sums_of_each_rows(family, formulas):
    model = regression(family, "y ~ x", people, formulas=formulas, offset="years").prepared()
    rng, rows = np.random.default_rng(0), np.array([2, 0, 2, 1])
    theta, units = rng.uniform(0.2, 0.6, (2, len(model.params), len(rows)))
    likelihood = model.likelihood(model.draw(rng, theta[:, 0], 3, 30))
    sums, terms = likelihood.derivatives(theta, units, rows), likelihood.terms(theta, units, rows)
    for summed, each in zip(sums, terms, strict=True):
        np.testing.assert_allclose(summed, each.sum(axis=-1), 1e-9, 1e-12)
