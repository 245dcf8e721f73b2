import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats

import mlesim
from mlesim import InputError, censored, regression
from mlesim.distributions.regression.likelihood import RegressionLikelihood


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 200
    frame = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n),
            "arm": rng.choice(list("abc"), n),
            "years": rng.uniform(1, 9, n),
        }
    )
    eta = 0.02 * (frame["age"] - 50) + 0.5 * (frame["arm"] == "b")
    return frame.assign(
        ill=rng.binomial(1, special.expit(eta)),
        visits=rng.poisson(np.exp(eta) * frame["years"]),
        weight=eta + rng.normal(size=n),
        time=np.exp(eta) * rng.weibull(1.5, n),
        event=rng.binomial(1, 0.7, n),
    )


@pytest.mark.parametrize(
    ("family", "response", "theirs", "options"),
    [
        ("bernoulli", "ill", sm.families.Binomial(), {}),
        ("bernoulli", "ill", sm.families.Binomial(sm.families.links.Probit()), {"link": "probit"}),
        ("poisson", "visits", sm.families.Poisson(), {"exposure": "years"}),
    ],
)
def test_a_glm_agrees_with_statsmodels(people, family, response, theirs, options):
    formula = f"{response} ~ age + C(arm)"
    fit = mlesim.fit(regression(family, formula, people, **options), people)
    exposure = people["years"] if "exposure" in options else None
    other = smf.glm(formula, people, family=theirs, exposure=exposure).fit(
        method="newton", tol=1e-13
    )
    assert fit.params == pytest.approx(other.params.to_dict(), 1e-6)
    assert fit.se == pytest.approx(other.bse.to_dict(), 1e-6)
    assert fit.loglik == pytest.approx(other.llf, 1e-10)
    assert fit.path.compiled


def test_a_normal_regression_is_least_squares_even_on_the_cube_of_a_year(people):
    frame = people.assign(year=people["age"] / 3 + 2000)
    fit = mlesim.fit(regression("normal", "weight ~ year + I(year**2) + I(year**3)", frame), frame)
    other = smf.ols("weight ~ age + I(age**2) + I(age**3)", frame).fit()
    assert fit.loglik == pytest.approx(other.llf, 1e-6)
    assert fit.params["sigma"] == pytest.approx(np.sqrt(other.ssr / len(frame)), 1e-6)
    assert list(fit.params.values())[3] == pytest.approx(27 * other.params.iloc[3], 1e-6)


def test_a_censored_weibull_regression_is_a_stationary_point_of_scipys_likelihood(people):
    def loglik(intercept, slope, shape):
        law = stats.weibull_min(shape, scale=np.exp(intercept + slope * people["age"]))
        return np.where(
            people["event"], law.logpdf(people["time"]), law.logsf(people["time"])
        ).sum()

    fit = mlesim.fit(regression(censored("weibull"), "time ~ age", people), people)
    theta, steps = np.array(list(fit.params.values())), np.diag(list(fit.se.values())) / 1e4
    assert list(fit.params) == ["Intercept", "age", "shape"]
    assert fit.loglik == pytest.approx(loglik(*theta))
    assert max(abs(loglik(*theta + step) - loglik(*theta - step)) for step in steps) < 1e-9


def test_doll_and_hill_as_stata_prints_it(shared_data):
    frame = pd.read_csv(shared_data / "doll_hill.csv")
    model = regression("poisson", "deaths ~ smokes + C(agecat)", frame, exposure="pyears")
    fit = mlesim.fit(model, frame)
    assert (fit.params["smokes"], fit.se["smokes"]) == pytest.approx((0.3545356, 0.1073741), 1e-6)
    assert fit.loglik == pytest.approx(-33.600153)


@pytest.mark.parametrize(
    ("x", "y", "sign"),
    [([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], 1), ([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 0, 0], -1)],
    ids=["complete", "quasi"],
)
def test_separation_is_reported(x, y, sign):
    frame = pd.DataFrame({"x": x, "y": y})
    fit = mlesim.fit(regression("bernoulli", "y ~ x", frame), frame)
    assert (fit.status, fit.success, fit.params["x"]) == ("boundary", False, sign * np.inf)
    assert "separate" in fit.message


def test_a_study_fails_on_exactly_the_separated_samples():
    model = regression("bernoulli", "y ~ x", {"x": np.linspace(-1, 1, 8)})
    study = mlesim.simulate(model, {"Intercept": 0, "x": 2}, n=8, replicates=150)
    for row in study.estimates.query("parameter == 'x'").itertuples():
        changes = np.abs(np.diff(study.sample(replicate=row.replicate)["y"])).sum()
        assert (row.status == "ok") == (changes > 1)


def test_information_is_the_weighted_cross_product(people):
    model = regression("bernoulli", "ill ~ age", people)
    design = np.column_stack([np.ones(len(people)), people["age"]])
    p = special.expit(design @ [-1, 0.02])
    expected = design.T * (p * (1 - p)) @ design / len(people)
    np.testing.assert_allclose(model.information({"Intercept": -1, "age": 0.02}), expected, 1e-6)


@pytest.mark.parametrize(
    ("family", "formula", "options", "rest"),
    [
        ("bernoulli", "ill ~ age", {}, {}),
        ("poisson", "visits ~ age", {"exposure": "years"}, {}),
        (censored("weibull", at=2), "time ~ age", {}, {"shape": 1.5}),
    ],
)
def test_the_properties_hold(people, family, formula, options, rest):
    model = regression(family, formula, people, **options)
    check = mlesim.verify(model, {"Intercept": -1, "age": 0.02, **rest})
    assert check.ok, check


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("ill ~ agee", {}, "Did you mean 'age'"),
        ("ill ~ age + I(2 * age)", {}, "collinear"),
        ("ill ~ age", {"age": np.nan}, "missing"),
        ("ill ~ age", {"ill": 2}, "outside"),
        ("ill age", {}, "has the form"),
    ],
)
def test_bad_input_is_named(people, formula, change, message):
    frame = people.assign(**change)
    with pytest.raises(InputError, match=message):
        mlesim.fit(regression("bernoulli", formula, frame), frame)


@pytest.mark.parametrize(
    "formula",
    [
        "Q('body weight') ~ Q('age now') + C(arm, Sum)",
        "weight ~ C(arm, Treatment('b')) * np.log(Q('age now'))",
        "weight ~ C(arm, Helmert) + I((age > 50).astype(int))",
        "weight ~ C(Q('ill'), Diff) + bs(age, df=4) + scale(years)",
    ],
)
def test_formulas_mean_what_they_do_in_patsy(people, formula):
    frame = people.assign(**{"body weight": people["weight"], "age now": people["age"]})
    fit = mlesim.fit(regression("normal", formula, frame), frame)
    assert fit.loglik == pytest.approx(smf.ols(formula, frame).fit().llf, 1e-9)


def test_a_dot_is_every_column_without_another_role(people):
    counts = people[["visits", "age", "arm", "years"]]
    model = regression("poisson", "visits ~ .", counts, exposure="years")
    assert list(model.params) == ["Intercept", "age", "arm[T.b]", "arm[T.c]"]
    times = people[["time", "event", "age", "years"]]
    model = regression(censored("weibull"), "time ~ . - years", times)
    assert list(model.params) == ["Intercept", "age", "shape"]


@pytest.mark.parametrize("right", ["g * h", "g:C(k)", "C(row)", "g:poly(row, 9)"])
def test_too_many_coefficients_are_refused_before_the_matrix_is_built(right):
    row = np.arange(3000)
    frame = pd.DataFrame({"row": row, "k": row % 300, "g": [f"g{k // 10}" for k in row]})
    with pytest.raises(InputError, match=r"at least [0-9,]+ columns"):
        regression("normal", f"y ~ {right}", frame.assign(h=[f"h{k % 300}" for k in row]))


def test_labels_in_two_normal_forms_are_one_level():
    frame = {"site": ["Z\u00fcrich", "Zu\u0308rich", "Bern"]}
    assert len(regression("poisson", "y ~ site", frame).params) == 2


@pytest.mark.parametrize(
    ("family", "response", "limits"),
    [
        ("exponential", "time", {"rate": (1e-9, np.inf)}),
        ("gamma", "time", {"scale": (1e-3, 1e3)}),
        ("weibull", "time", {"scale": (0.01, 50)}),
        ("normal", "weight", {"mu": (-np.inf, 9)}),
        ("poisson", "visits", {"rate": (0.5, np.inf)}),
        ("bernoulli", "ill", {"p": (0.1, 0.95)}),
    ],
)
def test_a_restriction_that_does_not_bind_changes_nothing(people, family, response, limits):
    whole = mlesim.models.resolve(family)
    narrow = whole.restrict(**{name: mlesim.interval(*ends) for name, ends in limits.items()})
    fits = [mlesim.fit(regression(m, f"{response} ~ age", people), people) for m in (whole, narrow)]
    assert fits[1].params == pytest.approx(fits[0].params, 1e-6)
    assert fits[1].se == pytest.approx(fits[0].se, 1e-6)


def test_a_restriction_that_binds_holds_in_every_row():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 3, 8, 10]})
    family = mlesim.models.poisson.restrict(rate=mlesim.interval(0, 6))
    fit = mlesim.fit(regression(family, "y ~ x", frame), frame)
    assert fit.params == pytest.approx({"Intercept": np.log(2), "x": np.log(3)}, 1e-4)


def test_derived_quantities_are_kept_or_refused(people):
    family = censored(mlesim.models.weibull.derive(spread=lambda shape: 1 / shape))
    fit = mlesim.fit(regression(family, "time ~ age", people), people)
    assert fit.se["spread"] == pytest.approx(fit.se["shape"] / fit.params["shape"] ** 2, 1e-6)
    with pytest.raises(InputError, match="twice is derived from scale"):
        regression(family.derive(twice=lambda scale: 2 * scale), "time ~ age", people)


def test_a_covariate_may_have_the_name_of_the_parameter_that_it_sets():
    frame = pd.DataFrame({"rate": [0, 0, 1, 1], "y": [8, 10, 1, 5]})
    fit = mlesim.fit(regression("poisson", "y ~ rate", frame), frame)
    assert fit.params == pytest.approx({"Intercept": np.log(9), "rate": -np.log(3)})


@pytest.mark.parametrize("kept", [10, 0.1])
def test_least_deviations_on_many_rows_solve_the_whole_linear_program(monkeypatch, kept):
    monkeypatch.setattr("mlesim.distributions.linear_programs._KEPT", kept)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(size=1001), "y": rng.standard_cauchy(1001)})
    fit = mlesim.fit(regression("laplace", "y ~ x", frame), frame)
    design = np.column_stack([np.ones(len(frame)), frame["x"]])
    dual = optimize.linprog(-frame["y"], A_eq=design.T, b_eq=[0, 0], bounds=(-1, 1))
    assert list(fit.params.values()) == pytest.approx([*-dual.eqlin.marginals, -dual.fun / 1001])


def test_many_profile_intervals_need_no_further_hessian(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 14))).add_prefix("x").assign(y=rng.poisson(2, 300))
    fit, points = mlesim.fit(regression("poisson", "y ~ .", frame), frame), []
    plain = RegressionLikelihood.derivatives

    def counted(self, theta, *rest):
        points.append(theta.shape[1])
        return plain(self, theta, *rest)

    monkeypatch.setattr(RegressionLikelihood, "derivatives", counted)
    limits = fit.confint()
    assert not points
    others = sm.add_constant(frame.drop(columns=["x0", "y"]))
    for end in limits["x0"]:
        held = sm.Poisson(frame["y"], others, offset=end * frame["x0"]).fit(disp=0)
        assert 2 * (fit.loglik - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1))
