"""Array parameters, vector observations and the multivariate families."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import optimize, special, stats

import mlesim
from mlesim import InputError, models, strategies
from mlesim.distributions.information import score_moments

NORMAL = models.multivariate_normal(2)
THETA = {"mean": [0, 1], "cov": [[1, 0.5], [0.5, 2]]}
T_THETA = {"loc": [0, 1], "shape": [[1, 0.5], [0.5, 2]]}


def t_logpdf(x, loc, shape):
    distance = np.sum((x - loc) * np.linalg.solve(shape, (x - loc).T).T, axis=1)
    return -np.log(2 * np.pi) - np.linalg.slogdet(shape)[1] / 2 - 3.5 * np.log1p(distance / 5)


def t_sample(rng, size, loc, shape):
    return stats.multivariate_t.rvs(loc, shape, 5, size=size, random_state=rng)


T_PARAMS = {"loc": mlesim.vector(2), "shape": mlesim.covariance(2)}
T = mlesim.Model(t_logpdf, t_sample, T_PARAMS, mlesim.vector(2))


def test_iris_as_mclust_fits_it(shared_data):
    folder = shared_data / "models"
    expected = json.loads((folder / "reference.json").read_text())["iris_setosa"]["fits"][
        "mvnormal"
    ]
    fit = mlesim.fit(models.multivariate_normal(4), pd.read_csv(folder / "iris_setosa.csv"))
    assert list(fit.params.values()) == pytest.approx(list(expected["estimates"].values()))
    assert list(fit.se.values()) == pytest.approx(list(expected["se"].values()))
    assert fit.loglik == pytest.approx(expected["loglik"])


def test_a_users_t_is_the_fixed_point_of_em_in_any_units():
    x = t_sample(np.random.default_rng(1), 12, **T_THETA)
    loc, shape = x.mean(axis=0), np.cov(x.T)
    for _ in range(500):
        weights = 7 / (5 + ((x - loc) @ np.linalg.inv(shape) * (x - loc)).sum(axis=1))
        loc = weights @ x / weights.sum()
        shape = (weights * (x - loc).T) @ (x - loc) / len(x)
    units, origin = np.array([1e-6, 1e7]), np.array([0, 1e10])
    found = T.whole(mlesim.fit(T, x * units + origin).params)
    assert (found["loc"] - origin) / units == pytest.approx(loc, rel=1e-6)
    assert found["shape"] / np.outer(units, units) == pytest.approx(shape, rel=1e-6)


def test_the_dirichlet_solves_its_likelihood_equations():
    x = np.random.default_rng(2).dirichlet([0.3, 2, 40], 15)
    fit = mlesim.fit(models.dirichlet(3), x)
    alpha = np.array(list(fit.params.values()))
    assert special.psi(alpha) - special.psi(alpha.sum()) == pytest.approx(np.log(x).mean(axis=0))
    assert fit.loglik == pytest.approx(stats.dirichlet.logpdf(x.T, alpha).sum())


@pytest.mark.parametrize("empty", [0, 2])
def test_an_empty_cell_of_a_multinomial_is_a_boundary_wherever_it_stands(empty):
    counts = np.insert([[3, 4], [1, 1]], empty, 0, axis=1)
    fit = mlesim.fit(models.multinomial(3), counts)
    p, se, seen = np.insert([4 / 9, 5 / 9], empty, 0), list(fit.se.values()), empty == 0
    assert fit.status == "boundary"
    assert list(fit.params.values()) == pytest.approx(p)
    assert fit.loglik == pytest.approx(stats.multinomial.logpmf(counts, [7, 2], p).sum())
    assert se[int(seen)] == pytest.approx(np.sqrt(4 * 5 / 9**3), rel=1e-4)
    assert np.isnan(se[empty])
    upper = 1 - np.exp(-stats.chi2.ppf(0.95, 1) / 18)
    assert fit.confint()[f"p[{empty}]"] == pytest.approx((0, upper), abs=1e-5)


def test_the_profile_interval_of_a_variance_is_that_of_its_own_column():
    x = np.random.default_rng(3).multivariate_normal([0, 1], [[1, 0.99], [0.99, 1]], 8)
    variance, half = x[:, 1].var(), stats.chi2.ppf(0.95, 1) / 2

    def excess(value):
        return len(x) / 2 * (np.log(value / variance) + variance / value - 1) - half

    expected = [optimize.brentq(excess, variance, variance * end) for end in (0.01, 100)]
    assert mlesim.fit(NORMAL, x).confint()["cov[1,1]"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "x", [[[1, 2], [3, 5]], [[1, 2], [2, 4], [4, 8]], [[0.1, 2], [0.1, 4], [0.1, 9]]]
)
def test_a_singular_sample_has_no_mle(x):
    assert mlesim.fit(NORMAL, x).status == "no_mle"


def test_the_information_of_an_exponential_family_is_exact():
    model, p = models.multinomial(3), np.array([0.2, 0.3, 0.5])
    found = model.information({"p": p, "trials": 4})
    assert found == pytest.approx(4 * (np.diag(1 / p[:2]) + 1 / p[2]), rel=1e-8)


@pytest.mark.parametrize(
    ("model", "theta", "message"),
    [
        (
            NORMAL,
            THETA | {"mean": [0, 1, 2]},
            r"mean must be .* shape \(2,\).* not the shape \(3,\)",
        ),
        (NORMAL, THETA | {"cov": [[1, 2], [2, 1]]}, r"positive definite, and cov\[1,1\]"),
        (NORMAL, THETA | {"cov": [[1, 0.2], [0.3, 1]]}, r"cov\[0,1\] = 0.2 and cov\[1,0\] = 0.3"),
        (NORMAL, THETA | {"mean[0]": 3}, r"mean\[0\] is given twice"),
        (
            models.multinomial(3),
            {"p": [0.2, 0.3, 0.4]},
            r"p\[2\] must sum to 1, but they sum to 0.9",
        ),
        (models.multinomial(3), {"p[0]": 0.7, "p[1]": 0.6}, r"p\[2\] would be negative"),
    ],
)
def test_a_bad_theta_names_its_entry(model, theta, message):
    with pytest.raises(InputError, match=message):
        mlesim.simulate(model, theta, n=5, replicates=1)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (NORMAL, np.ones((2, 5)), r"shape \(n, 2\).*Transpose"),
        (NORMAL, pd.DataFrame(np.eye(3)), "needs 2 columns"),
        (NORMAL, [[1, 2], [np.nan, 3]], r"x\[0\] has 1 missing.* position 1"),
        (
            models.dirichlet(2),
            pd.DataFrame([[0.5, 0.5], [0.5, 0.6]], index=["a", "b"]),
            "in row b .* sum to 1",
        ),
        (
            models.multinomial(2).fix(trials=3),
            [[1, 2], [2, 2]],
            "position 1 sum to 4, but trials is 3",
        ),
    ],
)
def test_bad_data_name_their_row(model, data, message):
    with pytest.raises(InputError, match=message):
        mlesim.fit(model, data)


def test_a_stored_study_takes_whole_arrays_in_theta_and_from_estimators(tmp_path):
    estimators = {
        "ours": "mle",
        "theirs": lambda x: {"mean": x.mean(axis=0), "cov": np.cov(x.T, bias=True)},
    }
    model = NORMAL.derive(rho=lambda cov: cov[0, 1] / np.sqrt(np.diag(cov).prod()))
    options = {"n": 6, "estimators": estimators, "store": tmp_path / "study"}
    mlesim.simulate(model, THETA, replicates=2, **options)
    study = mlesim.simulate(model, THETA, replicates=4, **options)
    table = study.estimates.pivot(
        index=["replicate", "parameter"], columns="estimator", values="estimate"
    )
    assert table["ours"].to_numpy() == pytest.approx(table["theirs"].to_numpy())
    assert table["ours"][3, "rho"] == pytest.approx(np.corrcoef(study.sample(replicate=3).T)[0, 1])


def test_a_sampler_is_derived_from_a_density_at_any_scale():
    model = mlesim.Model(t_logpdf, params=T_PARAMS, support=mlesim.vector(2))
    loc, shape = np.array([1e6, -3]), np.array([[1e4, 0.099], [0.099, 1e-6]])
    theta = model.at({"loc": loc, "shape": shape})[1]
    gaps = model.draw(np.random.default_rng(4), theta, 1, 50_000).one(0) - loc
    distance = (gaps @ np.linalg.inv(shape) * gaps).sum(axis=1)
    assert stats.kstest(distance / 2, stats.f(2, 5).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("logpdf", "support", "mean"),
    [
        (
            lambda x, a: (
                special.gammaln(3 * a) - 3 * special.gammaln(a) + (a - 1) * np.log(x).sum(1)
            ),
            mlesim.simplex(3),
            [1 / 3] * 3,
        ),
        (
            lambda x, a: np.log(2) - np.log(2 * np.pi) - ((x - a) ** 2).sum(1) / 2,
            mlesim.ordered(2),
            2 + np.array([-1, 1]) / np.sqrt(np.pi),
        ),
        (
            lambda x, a: (x * np.log(a) - a - special.gammaln(x + 1)).sum(1),
            mlesim.vector(2, mlesim.counts),
            [2, 2],
        ),
        (
            lambda x, a: (
                np.linalg.slogdet(x)[1]
                - np.trace(x, axis1=1, axis2=2) / (2 * a)
                - 5 * np.log(2 * a)
                - special.multigammaln(2.5, 2)
            ),
            mlesim.covariance(2),
            10 * np.eye(2),
        ),
    ],
)
def test_derived_draws_have_the_right_mean_on_each_kind_of_support(logpdf, support, mean):
    model = mlesim.Model(logpdf, params={"a": mlesim.positive}, support=support)
    x = model.draw(np.random.default_rng(5), np.array([2.0]), 1, 4000).one(0)
    assert (np.abs(x.mean(axis=0) - mean) < 4.5 * stats.sem(x)).all()


def test_a_density_that_is_not_normalised_gets_no_sampler_and_fails_the_model_check():
    def doubled(x, loc, shape):
        return t_logpdf(x, loc, shape) + np.log(2)

    with pytest.raises(InputError, match="total mass of about 2"):
        mlesim.simulate(
            mlesim.Model(doubled, None, T_PARAMS, mlesim.vector(2)), T_THETA, n=5, replicates=1
        )
    model = mlesim.Model(doubled, t_sample, T_PARAMS, mlesim.vector(2))
    assert "total mass of" in mlesim.verify(model, T_THETA, properties=["model"])["model"].reason


@pytest.mark.parametrize(
    ("model", "theta"),
    [(NORMAL, THETA), (models.multinomial(3), {"p": [0.2, 0.3, 0.5], "trials": 4})],
)
def test_all_nine_properties_hold_in_an_exponential_family(model, theta):
    found = mlesim.verify(model, theta, workers=1)
    assert {finding.verdict.value for finding in found.properties.values()} == {"holds"}


@given(strategies.thetas(models.multivariate_normal(3)))
def test_the_strategy_gives_positive_definite_matrices(theta):
    np.linalg.cholesky(models.multivariate_normal(3).whole(theta)["cov"])
    assert len(theta) == 9


@pytest.mark.parametrize("size", [2, 6])  # The larger takes its Hessian an entry at a time.
def test_a_normal_far_from_the_origin_has_the_textbook_errors(size):
    rng = np.random.default_rng(6)
    gaps = np.round(rng.normal(size=(200, size)) @ rng.normal(size=(size, size)) * 64) / 64
    fit = mlesim.fit(models.multivariate_normal(size), gaps + 2.0**30)
    cov, se = np.cov(gaps.T, bias=True), models.multivariate_normal(size).whole(fit.se)
    assert se["mean"] == pytest.approx(np.sqrt(np.diag(cov) / 200))
    assert se["cov"] == pytest.approx(np.sqrt((cov**2 + np.outer(*[np.diag(cov)] * 2)) / 200))
    expected = stats.multivariate_normal.logpdf(gaps, gaps.mean(axis=0), cov).sum()
    assert fit.loglik == pytest.approx(expected, abs=1e-7)


def test_an_entry_below_the_diagonal_is_pointed_to_its_name():
    with pytest.raises(InputError, match=r"Did you mean 'cov\[0,1\]'"):
        NORMAL.fix(**{"cov[1,0]": 0})


def test_a_joint_model_takes_whole_arrays():
    """A Markov chain's MLE is the share of each transition."""
    x = np.random.default_rng(0).choice(2, 40, p=[0.3, 0.7])
    counts = np.bincount(2 * x[:-1] + x[1:]).reshape(2, 2)
    chain = mlesim.JointModel(
        lambda x, p, q: np.log([p, q])[x[:-1], x[1:]].sum(),
        params={"p": mlesim.simplex(2), "q": mlesim.simplex(2)},
    )
    found = chain.whole(mlesim.fit(chain, x).params)
    assert np.array([found["p"], found["q"]]) == pytest.approx(counts / counts.sum(1)[:, None])


def test_a_joint_model_draws_and_solves_with_a_known_matrix():
    model = mlesim.JointModel(
        lambda x, mean, cov: stats.multivariate_normal.logpdf(x, mean, cov).sum(),
        lambda rng, n, mean, cov: rng.multivariate_normal(mean, cov, n),
        {"mean": mlesim.vector(2)},
        constants={"cov": mlesim.covariance(2)},
        mle=lambda x: x.mean(axis=0),
    )
    model, theta = model.at(THETA)
    x = model.draw(np.random.default_rng(0), theta, 1, 20).one(0)
    fit = mlesim.fit(model, x)
    assert list(fit.params.values()) == pytest.approx(x.mean(axis=0))
    assert np.asarray(fit.cov) == pytest.approx(np.array(THETA["cov"]) / 20, 1e-5)


def test_a_noisy_simulated_information_is_refined():
    """The components are far apart, so a mean has the information of its share of the rows."""
    plane = models.multivariate_normal(2)
    model, theta = mlesim.mixture(plane, plane).at(
        {"weight": [0.4, 0.6], "mean": [[0, 0], [40, 0]], "cov": [np.eye(2), np.eye(2)]}
    )
    moments = score_moments(model, theta)
    assert moments.noise < 0.01
    j = list(model.params).index("mean[0][0]")
    assert moments.information[j, j] / moments.units[j] ** 2 == pytest.approx(0.4, rel=0.01)


def test_an_estimator_may_return_whole_arrays_in_order():
    theta = {"mean": [0, 1], "cov": [[1, 0.5], [0.5, 2]]}
    estimators = {"ours": "mle", "whole": lambda x: (x.mean(axis=0), np.cov(x.T, ddof=0))}
    model = models.multivariate_normal(2)
    table = mlesim.simulate(model, theta, n=9, replicates=3, estimators=estimators).estimates
    ours, whole = (table.estimate[table.estimator == name].to_numpy() for name in estimators)
    assert whole == pytest.approx(ours)
