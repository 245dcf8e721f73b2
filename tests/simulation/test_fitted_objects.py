"""Fitted objects of statsmodels and lifelines, held against mlesim's own fits of one model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import mlesim

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x1": RNG.normal(size=200), "x2": RNG.normal(size=200)})
BETA = {"Intercept": 0.5, "x1": 0.3, "x2": -0.4}
TIGHT = {"disp": 0, "gtol": 1e-8, "maxiter": 500}


def results(model, theta, estimators, **options):
    options = {"n": 200, "replicates": 2, "workers": 1, "level": 0.9} | options
    study = mlesim.simulate(model, theta, estimators=estimators, **options)
    return study.estimates.set_index(["estimator", "replicate", "parameter"]).sort_index()


def assert_same_as_ours(model, theta, function, columns=("estimate", "se")):
    rows = results(model, theta, {"ours": "mle", "theirs": function})[list(columns)]
    pd.testing.assert_frame_equal(rows.loc["theirs"], rows.loc["ours"], rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda d: smf.logit("y ~ x1 + x2", d).fit(disp=0),
        lambda d: sm.GLM(d["y"], sm.add_constant(d[["x1", "x2"]]), sm.families.Binomial()).fit(),
        # statsmodels calls these columns x1 and x2, in the other order.
        lambda d: sm.Logit(d["y"].to_numpy(), np.c_[d["x2"], d["x1"], np.ones(200)]).fit(disp=0),
    ],
)
def test_coefficients_are_matched_by_name_or_by_their_columns(function):
    model = mlesim.regression("bernoulli", "y ~ x1 + x2", ROWS)
    assert_same_as_ours(model, BETA, function, ("estimate", "se", "lower", "upper"))


def test_alpha_is_the_reciprocal_of_size_and_a_lone_intercept_is_the_mean():
    def fit(x):
        return sm.NegativeBinomial(x, np.ones(len(x))).fit(**TIGHT)

    assert_same_as_ours("negative_binomial", {"mean": 4, "size": 2}, fit)


def test_zero_inflation():
    def fit(x):
        return sm.ZeroInflatedPoisson(x, np.ones(len(x))).fit(**TIGHT)

    assert_same_as_ours(
        mlesim.zero_inflated("poisson"), {"rate": 3, "zero": 0.3}, fit, ["estimate"]
    )


def test_cut_points_are_not_their_logged_gaps():
    def draw(rng, n):
        return ROWS.assign(y=np.digitize(ROWS["x1"] + rng.logistic(size=n), [-1, 0.5]))

    def fit(d):
        return OrderedModel(d["y"], d[["x1"]], distr="logit").fit(method="bfgs", **TIGHT)

    generator = mlesim.DataGenerator(draw, {"x1": 1, "cut": [-1, 0.5]})
    study = mlesim.simulate(generator, {}, n=200, replicates=1, estimators={"e": fit})
    direct = fit(study.sample())
    cuts = direct.model.transform_threshold_params(direct.params)[1:-1]
    np.testing.assert_allclose(study.estimates["estimate"], [direct.params["x1"], *cuts])
    generator = mlesim.DataGenerator(draw, {"x1": 1, "cut": [-1, -1, 0.5]})
    study = mlesim.simulate(generator, {}, n=200, replicates=1, estimators={"e": fit})
    assert "an outcome is absent" in study.failures()["message"].item()


def test_a_group_variance_is_on_the_scale_of_the_data():
    def draw(rng, n):
        group = np.repeat(np.arange(n), 4)
        return pd.DataFrame({"g": group, "y": rng.normal(0, 6, n)[group] + rng.normal(0, 3, 4 * n)})

    def fit(d):
        return smf.mixedlm("y ~ 1", d, groups=d["g"]).fit()

    def anova(d):
        within = d.groupby("g")["y"].var().mean()
        return [np.sqrt(d.groupby("g")["y"].mean().var() - within / 4), np.sqrt(within)]

    generator = mlesim.DataGenerator(draw, {"sd[Intercept]": 6, "sigma": 3})
    rows = results(generator, {}, {"theirs": fit, "anova": anova}, n=20, replicates=1)["estimate"]
    np.testing.assert_allclose(rows["theirs"][rows["anova"].index], rows["anova"], rtol=1e-3)

    def on_arrays(d):
        return sm.MixedLM(d["y"].to_numpy(), np.ones(len(d)), d["g"].to_numpy()).fit()

    generator = mlesim.DataGenerator(draw, {"Group Var": 36})
    variance = results(generator, {}, {"e": on_arrays}, n=20, replicates=1)["estimate"]
    assert variance["e", 0, "Group Var"] == pytest.approx(rows["anova"].iloc[0] ** 2, rel=2e-3)


def test_a_fit_that_did_not_converge_is_a_failure():
    model = mlesim.regression("bernoulli", "y ~ x1 + x2", ROWS)
    rows = results(model, BETA, {"e": lambda d: smf.logit("y ~ x1", d).fit(disp=0, maxiter=1)})
    assert set(rows["status"]) == {"not_converged"}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda d: sm.OLS(d["y"].to_numpy(), 2 * d[["x1", "x2"]].to_numpy()).fit(), "not certain"),
        (lambda d: smf.ols("y ~ x1", d), "Return what .fit"),
    ],
)
def test_what_is_not_certain_is_refused(function, message):
    model = mlesim.regression("normal", "y ~ x1 + x2", ROWS)
    with pytest.raises(mlesim.InputError, match=message):
        results(model, BETA | {"sigma": 1}, {"e": function})


def test_lifelines():
    lifelines = pytest.importorskip("lifelines")
    theta = {"shape": 1.5, "scale": 2}
    assert_same_as_ours(
        mlesim.censored("weibull", at=3),
        theta,
        lambda d: lifelines.WeibullFitter().fit(d["time"], d["event"]),
    )
    assert_same_as_ours(
        mlesim.censored("exponential", at=3),
        {"rate": 0.5},
        lambda d: lifelines.ExponentialFitter().fit(d["time"], d["event"]),
    )
    model = mlesim.regression(mlesim.censored("weibull", at=3), "time ~ x1 + x2", ROWS)
    theta = BETA | {"shape": 1.5}
    assert_same_as_ours(
        model, theta, lambda d: lifelines.WeibullAFTFitter().fit(d, "time", "event")
    )
    with pytest.raises(mlesim.InputError, match="log hazard ratios"):
        results(model, theta, {"e": lambda d: lifelines.CoxPHFitter().fit(d, "time", "event")})


@pytest.mark.parametrize("varies", [False, True])
def test_a_beta_models_precision_is_not_its_logarithm(varies):
    model = mlesim.regression(
        "beta", "y ~ x1", ROWS, formulas={"precision": "~ x2"} if varies else {}
    )
    precision = {"precision.Intercept": 2, "precision.x2": 0.3} if varies else {"precision": 5}

    def fit(d):
        formula = "~ x2" if varies else None
        return BetaModel.from_formula("y ~ x1", d, exog_precision_formula=formula).fit(**TIGHT)

    assert_same_as_ours(model, {"Intercept": 0.5, "x1": 0.3} | precision, fit)


def test_a_glms_lone_intercept_is_the_mean_under_any_link():
    def fit(x):
        return sm.GLM(x, np.ones(len(x)), sm.families.Poisson(sm.families.links.Sqrt())).fit()

    assert_same_as_ours("poisson", {"rate": 3}, fit)


@pytest.mark.parametrize(("ours", "theirs"), [("g", "C(g)"), ("C(g)", "g")])
def test_a_factor_is_the_same_with_or_without_c(ours, theirs):
    model = mlesim.regression("poisson", f"y ~ {ours}", {"g": ["a", "b"]})
    theta = dict.fromkeys(model.params, 0.5)
    assert_same_as_ours(model, theta, lambda d: smf.poisson(f"y ~ {theirs}", d).fit(disp=0))


def test_hazard_ratios_are_not_taken_for_time_ratios():
    def cox(d):
        return smf.phreg("time ~ x1", d).fit()

    for family in ("exponential", "weibull", "lognormal", "gamma"):
        model = mlesim.regression(family, "time ~ x1", ROWS)
        with pytest.raises(mlesim.InputError, match="log time ratios"):
            results(model, dict.fromkeys(model.params, 1), {"e": cox})
    model = mlesim.regression("exponential", "time ~ x1", ROWS, on="rate")
    rows = results(model, {"Intercept": 0, "x1": 1}, {"e": cox})
    assert (abs(rows["estimate"] - 1) < 4 * rows["se"]).all()


def test_a_tests_statistic_and_p_value_are_not_taken_for_two_estimates():
    with pytest.raises(mlesim.InputError, match="Name the test"):
        results("normal", {"mu": 0, "sigma": 1}, {"e": lambda x: stats.ttest_1samp(x, 0)})


def test_a_fit_of_another_family_is_remarked_on():
    estimators = {
        "own": lambda x: mlesim.fit("gamma", x),
        "other": lambda x: mlesim.fit("weibull", x),
    }
    theta = {"shape": 2, "scale": 1}
    remarks = mlesim.simulate("gamma", theta, n=20, replicates=2, estimators=estimators).remarks()
    assert remarks["estimator"].item() == "other" and "shape, scale" in remarks["message"].item()
