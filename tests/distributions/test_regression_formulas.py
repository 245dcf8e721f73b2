"""Covariates on several parameters, on arrays, and on ordered categories."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import mlesim
from mlesim import InputError, models, regression, zero_inflated

ARTICLES = "fem + mar + kid5 + phd + ment"
YIELD = "yield ~ " + " + ".join(f"batch{k}" for k in range(1, 10)) + " + temp"
MEAN_AND_PRECISION = models.beta.reparameterize(
    {"mean": mlesim.unit, "phi": mlesim.positive},
    a=lambda mean, phi: mean * phi,
    b=lambda mean, phi: (1 - mean) * phi,
)
LOG_SIZE = models.negative_binomial.derive(log_size=lambda size: np.log(size))


@pytest.mark.parametrize(
    ("data", "name", "family", "formula", "formulas"),
    [
        ("biochemists", "zip", zero_inflated("poisson"), f"art ~ {ARTICLES}", {"zero": ARTICLES}),
        ("biochemists", "zinb", zero_inflated(LOG_SIZE), f"art ~ {ARTICLES}", {"zero": ARTICLES}),
        ("biochemists", "negbin", "negative_binomial", f"art ~ {ARTICLES}", {}),
        ("wine", "cumulative_logit", models.ordinal(5), "rating ~ warm + contact", {}),
        ("gasoline", "ml", MEAN_AND_PRECISION, YIELD, {"phi": "~ temp"}),
        ("gasoline", "constant_phi_ml", MEAN_AND_PRECISION, YIELD, {}),
    ],
)
def test_fits_agree_with_r(shared_data, data, name, family, formula, formulas):
    entry = json.loads((shared_data / "models" / "reference.json").read_text())[data]
    frame, theirs = pd.read_csv(shared_data / "models" / entry["file"]), entry["fits"][name]
    fit = mlesim.fit(regression(family, formula, frame, formulas=formulas), frame)
    ours = [key for key in fit.params if not (key == "size" and "log_size" in fit.params)]
    ours.sort(key=lambda key: not key.startswith("cut"))
    assert [fit.params[k] for k in ours] == pytest.approx(
        [*theirs["estimates"].values()], 1e-5, 1e-6
    )
    assert [fit.se[k] for k in ours] == pytest.approx([*theirs["se_observed"].values()], 1e-4)
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=1e-7)
    assert fit.status == "ok" and fit.path.compiled


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 300
    x, z = rng.normal(size=(2, n))
    odds = np.column_stack([np.exp(x), np.exp(0.5 - x), np.ones(n)])
    chosen = rng.multinomial(1, odds / odds.sum(axis=1, keepdims=True))
    return pd.DataFrame({"x": x, "z": z, "g": np.arange(n) % 3 == 0}).assign(
        count=rng.poisson(np.exp(1 + x / 2)) * (rng.random(n) > 0.3),
        u=x + rng.normal(size=n),
        v=100 - 30 * x + 5 * z,
        **dict(zip("abc", chosen.T, strict=True)),
    )


def test_the_information_in_two_predictors_is_that_of_a_sum_over_counts(table):
    model = regression(zero_inflated("poisson"), "count ~ x", table, formulas={"zero": "~ z"})
    theta = {"Intercept": 1, "x": 0.5, "zero.Intercept": -1, "zero.z": 1}
    x, z, y = table.x.to_numpy(), table.z.to_numpy(), np.arange(80)[:, None]
    rate, zero = np.exp(1 + x / 2), special.expit(z - 1)
    counted = (1 - zero) * stats.poisson.pmf(y, rate)
    chance = counted + zero * (y == 0)
    by_rate, by_zero = counted / chance * (y - rate), 1 - counted / chance - zero
    score = np.array([by_rate, by_rate * x, by_zero, by_zero * z])
    expected = np.einsum("ayn,byn,yn->ab", score, score, chance) / len(x)
    np.testing.assert_allclose(model.information(theta), expected, 1e-4, 1e-5)


def test_a_spread_for_each_group_is_each_group_fitted_alone(table):
    fit = mlesim.fit(regression("normal", "u ~ g", table, formulas={"sigma": "~ g"}), table)
    first, second = (table.u[table.g == side] for side in (False, True))
    assert list(fit.params) == ["Intercept", "g", "sigma.Intercept", "sigma.g"]
    assert fit.params["g"] == pytest.approx(second.mean() - first.mean())
    assert fit.params["sigma.g"] == pytest.approx(np.log(second.std(ddof=0) / first.std(ddof=0)))
    assert fit.se["sigma.g"] == pytest.approx(np.sqrt(0.5 / len(first) + 0.5 / len(second)))


def test_a_spread_that_rests_on_one_row_has_no_estimate(table):
    frame = table[:12].assign(g=np.arange(12) == 0)
    fit = mlesim.fit(regression("normal", "u ~ g", frame, formulas={"sigma": "~ g"}), frame)
    assert fit.status == "no_mle"


@pytest.mark.parametrize(("counts", "sign"), [(0, 1), (3, -1)], ids=["only zeros", "no zeros"])
def test_separation_in_a_further_predictor_leaves_the_other_estimates(table, counts, sign):
    frame = table.assign(count=table["count"].mask(table.g, counts))
    model = regression(zero_inflated("poisson"), "count ~ x", frame, formulas={"zero": "~ g"})
    fit = mlesim.fit(model, frame)
    assert (fit.status, fit.success, fit.params["zero.g"]) == ("boundary", False, sign * np.inf)
    limit = mlesim.fit(model.fix(**{"zero.g": sign * 60}), frame)
    for name in limit.params:
        assert (fit.params[name], fit.se[name]) == pytest.approx(
            (limit.params[name], limit.se[name]), 1e-4
        )


def test_shares_follow_a_multinomial_logit(table):
    fit = mlesim.fit(regression(models.multinomial(3), "a + b + c ~ x", table, trials=1), table)
    other = smf.mnlogit("I(a + 2 * b) ~ x", table).fit(disp=0, tol=1e-12)
    assert list(fit.params) == ["p[0].Intercept", "p[0].x", "p[1].Intercept", "p[1].x"]
    assert list(fit.params.values()) == pytest.approx(other.params.T.to_numpy().ravel(), 1e-6)
    assert list(fit.se.values()) == pytest.approx(other.bse.T.to_numpy().ravel(), 1e-6)


def test_a_vector_of_means_is_least_squares_for_each(table):
    fit = mlesim.fit(regression(models.multivariate_normal(2), "u + v ~ x", table), table)
    first, second = (smf.ols(f"{name} ~ x", table).fit() for name in "uv")
    assert fit.params["mean[1].x"] == pytest.approx(second.params["x"])
    assert fit.params["cov[0,1]"] == pytest.approx((first.resid * second.resid).mean())


def test_a_constraint_on_a_parameter_with_covariates_holds_in_every_row():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 3, 8, 10]})
    model = regression(models.poisson.restrict(lambda rate: rate < 6), "y ~ x", frame)
    fit = mlesim.fit(model, frame)
    assert fit.params == pytest.approx({"Intercept": np.log(2), "x": np.log(3)}, 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formulas": {"sigm": "~ z"}}, "Did you mean 'sigma'"),
        ({"formulas": {"mu": "~ z"}}, "already sets mu"),
        ({"formulas": {"sigma": "u ~ z"}}, "has the form"),
        ({"formulas": {"sigma": "~ u"}}, "both sides"),
        ({"formulas": {"sigma": "~ z + I(2 * z)"}}, "collinear: sigma"),
        ({"formulas": "~ z"}, "must be a dict"),
        ({"links": {"sigma": "identity"}}, "no entry in formulas"),
    ],
)
def test_a_bad_further_formula_is_named(table, options, message):
    with pytest.raises(InputError, match=message):
        regression("normal", "u ~ x", table, **options)


def test_an_ordinal_has_the_stated_probabilities():
    cut, x = np.array([-1, 0.5, 2]), np.array([0.0, 1.0])
    model = regression(models.ordinal(4), "y ~ x", {"x": x})
    drawn = mlesim.simulate(model, {"x": 1.5, "cut": cut}, n=20_000, replicates=1).sample()
    for value in x:
        shares = [(drawn.y[drawn.x == value] <= j).mean() for j in (1, 2, 3)]
        assert shares == pytest.approx(special.expit(cut - 1.5 * value), abs=0.02)


@pytest.mark.parametrize(("empty", "right"), [(1, "x"), (3, "x"), (5, "0 + C(g)"), (3, "1")])
def test_an_empty_category_gives_the_fit_without_it(table, empty, right):
    seen = np.digitize(table.u, [-1, 0, 1]) + 1
    fewer, frame = table.assign(y=seen), table.assign(y=seen + (seen >= empty))
    four = mlesim.fit(regression(models.ordinal(4), f"y ~ {right}", fewer), fewer)
    five = mlesim.fit(regression(models.ordinal(5), f"y ~ {right}", frame), frame)
    *slopes, low, middle, high = four.params.values()
    cuts = {1: [-np.inf, low, middle], 3: [low, middle, middle], 5: [low, middle, high]}[empty]
    assert list(five.params.values()) == pytest.approx(
        [*slopes, *cuts, np.inf if empty == 5 else high], abs=1e-4
    )
    assert (five.status, five.loglik) == ("boundary", pytest.approx(four.loglik, abs=1e-5))
    assert list(five.se.values())[: len(slopes)] == pytest.approx(
        list(four.se.values())[: len(slopes)], 1e-3
    )


def test_ordered_categories_of_pandas_stand_for_their_ranks():
    ranks = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1, 1], "y": [1, 1, 2, 3, 1, 2, 3, 3]})
    named = ranks.assign(y=pd.Categorical.from_codes(ranks.y - 1, ["low", "mid", "high"], True))
    model = regression(models.ordinal(3), "y ~ x", named, link="logit")
    assert mlesim.fit(model, named).params == mlesim.fit(model, ranks).params
    cuts = mlesim.fit(models.ordinal(3), named.y).params
    assert list(cuts.values()) == pytest.approx(special.logit([3 / 8, 5 / 8]))


@pytest.mark.parametrize("family", [models.ordinal(3), models.beta])
def test_a_link_that_the_family_lacks_is_named(family):
    with pytest.raises(InputError, match="through the logit link, not the probit link"):
        regression(family, "y ~ x", {"x": [0, 1]}, link="probit")


def test_the_bound_of_a_vector_regression_needs_no_sample_of_size_n():
    model = regression(models.multinomial(2), "a + b ~ x", {"x": [0, 1]}, trials=1).prepared()
    n = 10**6
    bound = mlesim.distributions.information.cramer_rao(model, np.zeros(2), n)
    assert bound == pytest.approx(np.sqrt([8 / n, 16 / n]))
