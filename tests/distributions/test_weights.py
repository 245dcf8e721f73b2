"""A frequency table gives the fit of the data written out in full."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mlesim
from mlesim import InputError, censored, regression

TABLE = pd.DataFrame(
    {
        "y": [0.4, 1.1, 1.9, 2.6, 3.8, 5.5, 7.3],
        "k": [0, 1, 2, 1, 5, 3, 8],
        "event": [1, 1, 0, 1, 1, 0, 1],
        "dose": [1.0, 3, 2, 5, 4, 7, 6],
        "count": [3, 12, 0, 7, 2, 9, 1],
    }
)
TABLE = TABLE.assign(time=TABLE["y"], left=TABLE["y"] - 0.3, right=TABLE["y"] + 1)
UNTRACED = mlesim.Model(
    lambda x, scale: stats.rayleigh.logpdf(np.float64(x), scale=scale),
    params={"scale": mlesim.positive},
    support=mlesim.positive,
)
#: The model for a table, and the columns that it reads.
CASES = {
    "normal": (lambda _: "normal", "y"),
    "laplace": (lambda _: "laplace", "y"),
    "uniform": (lambda _: "uniform", "y"),
    "weibull": (lambda _: "weibull", "y"),
    "cauchy": (lambda _: "cauchy", "y"),
    "untraced": (lambda _: UNTRACED, "y"),
    "exposure": (lambda t: mlesim.models.poisson.fix(exposure=t["dose"]), "k"),
    "times": (lambda _: censored("weibull"), "time event"),
    "bounds": (lambda _: censored("exponential"), "left right"),
    "poisson ~": (lambda t: regression("poisson", "k ~ dose", t, exposure=t["y"]), "k dose"),
    "binomial ~": (lambda t: regression("binomial", "k ~ y", t, trials=t["dose"] + 3), "k y"),
    "laplace ~": (lambda t: regression("laplace", "y ~ dose", t), "y dose"),
    "pareto ~": (lambda t: regression("pareto", "y ~ dose", t), "y dose"),
    "times ~": (lambda t: regression(censored("weibull"), "time ~ dose", t), "time event dose"),
}


def fits(case):
    model, columns = CASES[case]
    whole = TABLE.loc[TABLE.index.repeat(TABLE["count"])].reset_index(drop=True)
    weighted = mlesim.fit(model(TABLE), TABLE[[*columns.split(), "count"]], weights="count")
    return weighted, mlesim.fit(model(whole), whole[columns.split()])


@pytest.mark.parametrize("case", CASES)
def test_the_fit_is_that_of_the_expanded_data(case):
    weighted, whole = fits(case)
    assert (weighted.n, weighted.status) == (34, whole.status)
    assert weighted.params == pytest.approx(whole.params, 1e-6)
    if case != "laplace ~":  # A residual of 0 has a score of either sign, by its last digit.
        assert weighted.se == pytest.approx(whole.se, 1e-5, nan_ok=True)
    assert (weighted.loglik, weighted.bic) == pytest.approx((whole.loglik, whole.bic), 1e-9)
    np.testing.assert_array_equal(weighted.samples.values, whole.samples.values)


@pytest.mark.parametrize("case", ["exposure", "times", "poisson ~", "times ~"])
def test_so_are_the_intervals_and_the_simulations(case):
    weighted, whole = fits(case)
    for method in ("wald", "profile"):
        ours, theirs = (fit.confint(method=method) for fit in (weighted, whole))
        np.testing.assert_allclose(list(ours.values()), list(theirs.values()), 1e-5)
    ours, theirs = (fit.model.information(whole.theta) for fit in (weighted, whole))
    np.testing.assert_allclose(ours, theirs, 1e-6)
    for n in (34, 50):
        studies = (
            mlesim.simulate(f.model, whole.theta, n=n, replicates=3) for f in (weighted, whole)
        )
        np.testing.assert_allclose(*(study.estimates["estimate"] for study in studies), 1e-6)


def test_huge_counts_are_never_written_out():
    x, counts = np.array([0.0, 1, 2, 7]), np.array([3e12, 1e12, 5e11, 1])
    fit = mlesim.fit("poisson", x, weights=counts)
    mean = x @ counts / counts.sum()
    assert fit.n == 4_500_000_000_001
    assert fit.params["rate"] == pytest.approx(mean, 1e-9)
    assert fit.se["rate"] == pytest.approx(np.sqrt(mean / fit.n), 1e-6)
    assert fit.samples.n < 200_000
    assert mlesim.fit("uniform", x, weights=counts).params["upper"] == pytest.approx(7, 1e-9)


def test_a_two_by_two_table_gives_the_log_odds_ratio():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [4e9, 1e9, 2e9, 3e9]})
    fit = mlesim.fit(regression("bernoulli", "y ~ x", table), table, weights="n")
    assert fit.params == pytest.approx({"Intercept": special.logit(0.2), "x": np.log(6)}, 1e-8)
    assert fit.se["x"] == pytest.approx(np.sqrt((1 / table["n"]).sum()), 1e-6)


def test_huge_counts_do_not_spoil_finite_differences():
    model = regression(UNTRACED, "y ~ dose", TABLE)
    few, many = (mlesim.fit(model, TABLE, weights=TABLE["count"] * k) for k in (1, 10**6))
    assert many.params == pytest.approx(few.params, 1e-5)
    assert many.se == pytest.approx({name: se / 1000 for name, se in few.se.items()}, 1e-5)


def test_a_row_that_counts_for_nothing_may_hold_anything():
    fit = mlesim.fit("geometric", [0, 1, 2, np.nan], weights=[0, 3, 1, 0])
    assert fit.params["p"] == pytest.approx(4 / 5)


@pytest.mark.parametrize(
    ("x", "weights", "message"),
    [
        ([1, 2, 3], [1, -1, 1], "-1 at position 1.*whole number"),
        ([1, 2, 3], pd.Series([1, 0.5, 1], [7, 8, 9]), "0.5 in row 8.*whole number"),
        ([1, 2, 3], [1, 1, np.nan], "missing.*at position 2"),
        ([1, 2, 3], [1, 1, np.inf], "inf at position 2"),
        ([1, 2, 3], [0, 0, 0], "add up to 0"),
        ([1, 2, 3], [1, 1], "2 values for 3 rows"),
        ([1, 2, 3], "count", "needs a DataFrame"),
        ([1, 2, -3], [0, 1, 1], "-3 in row 2"),
        ([1, 2, 9], [0, 1, 1], "9 at position 2 is impossible"),
    ],
)
def test_bad_counts_and_values_are_named(x, weights, message):
    with pytest.raises(InputError, match=message):
        mlesim.fit(mlesim.models.binomial.fix(trials=5), x, weights=weights)


def test_models_that_cannot_take_the_weights_say_so():
    joint = mlesim.JointModel(lambda x, mu: -np.sum((x - mu) ** 2), params={"mu": mlesim.real})
    with pytest.raises(InputError, match="JointModel"):
        mlesim.fit(joint, np.ones(2), weights=[1, 2])
    with pytest.raises(InputError, match="reads it too"):
        mlesim.fit(regression("normal", "y ~ count", TABLE), TABLE, weights="count")


def test_an_array_of_vectors_takes_weights():
    x, counts = np.random.default_rng(0).normal(size=(6, 2)), np.array([2, 0, 1, 3, 1, 4])
    model = mlesim.models.multivariate_normal(2)
    found = model.whole(mlesim.fit(model, x, weights=counts).params)
    assert found["cov"] == pytest.approx(np.cov(x.T, fweights=counts, bias=True))
    x[3, 1] = np.nan
    with pytest.raises(mlesim.InputError, match=r"x\[1\].*row 3"):
        mlesim.fit(model, x, weights=counts)
