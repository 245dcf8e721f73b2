import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import mlesim
from mlesim import models, positive
from mlesim.distributions.information import cox_snell, cramer_rao
from mlesim.inference import Estimation, fit_samples

X = np.array([3.1, 0.4, 2.2, 5.0, 1.7, 0.9, 2.8, 1.1, 4.2, 2.0])
ROWS = pd.DataFrame({"x": np.linspace(-1.5, 1.5, 40), "trials": np.arange(40) % 5 + 1.0})


def reference(shared_data, name):
    folder = shared_data / "models"
    fits = json.loads((folder / "reference.json").read_text())[name]["fits"]
    return pd.read_csv(folder / f"{name}.csv"), fits


def assert_agrees(fit, known):
    assert list(fit.params.values()) == pytest.approx(list(known["estimates"].values()), rel=1e-6)
    assert list(fit.se.values()) == pytest.approx(list(known["se"].values()), rel=1e-6)
    assert fit.loglik == pytest.approx(known["loglik"], abs=1e-6)


def test_endometrial_is_separated_and_agrees_with_brglm2(shared_data):
    data, fits = reference(shared_data, "endometrial")
    model = mlesim.regression("bernoulli", "HG ~ NV + PI + EH", data)
    assert mlesim.fit(model, data).params["NV"] == np.inf
    fit = mlesim.fit(model, data, method="firth")
    assert_agrees(fit, fits["firth"])
    assert fit.profile_maximum == pytest.approx(fits["firth"]["penalized_loglik"])


@pytest.mark.parametrize("prefix", ["", "constant_phi_"])
def test_gasoline_yield_agrees_with_betareg(shared_data, prefix):
    data, fits = reference(shared_data, "gasoline")
    formula = "yield ~ " + " + ".join(f"batch{k}" for k in range(1, 10)) + " + temp"
    model = mlesim.regression(
        "beta", formula, data, formulas={} if prefix else {"precision": "~ temp"}
    )
    for name, method in {"ml": "ml", "bc": "cox_snell", "br": "firth"}.items():
        assert_agrees(mlesim.fit(model, data, method=method, se="expected"), fits[prefix + name])


def test_closed_forms_also_from_a_frequency_table():
    n, rate = len(X), 1 / X.mean()
    for method in ("cox_snell", "firth"):
        fit = mlesim.fit("exponential", X, method=method)
        assert fit.params["rate"] == pytest.approx(rate * (n - 1) / n)
        assert fit.se["rate"] == pytest.approx(fit.params["rate"] / n**0.5)
    counts = np.arange(1, n + 1)
    whole = np.repeat(X, counts)
    fit = mlesim.fit("normal", X, weights=counts, method="firth")
    assert fit.params["sigma"] == pytest.approx(whole.std() * (1 - 1.5 / len(whole)) ** -0.5)


def test_cox_snell_removes_a_derived_quantitys_own_bias():
    model = models.normal.derive(variance=lambda sigma: sigma**2)
    fit = mlesim.fit(model, X, method="cox_snell")
    assert fit.params["sigma"] == pytest.approx(X.std() * (1 + 3 / 40))
    assert fit.params["variance"] == pytest.approx(X.var() * (1 + 1 / 10))


def test_firths_covariance_matrix_is_the_unbiased_one():
    x = np.column_stack([X, np.roll(X, 3) + X])
    fit = mlesim.fit(models.multivariate_normal(2), x, method="firth")
    assert list(fit.params.values())[2:] == pytest.approx(np.cov(x.T)[np.triu_indices(2)], rel=1e-5)


def test_firths_residual_variance_is_the_unbiased_one():
    data = pd.DataFrame({"x": np.arange(10.0), "y": X})
    params = {"Intercept": mlesim.real, "x": mlesim.real, "v": positive}
    model = mlesim.regression("normal", "y ~ x", data).reparameterize(
        params, sigma=lambda v: v**0.5
    )
    squares = np.polyfit(data["x"], X, 1, full=True)[1][0]
    assert mlesim.fit(model, data, method="firth").params["v"] == pytest.approx(
        squares / 8, rel=1e-4
    )


def test_a_test_that_stops_at_a_failure_has_the_bias_of_that_many_failures():
    data = {"time": np.minimum(X, 2.2), "event": X <= 2.2}
    fit = mlesim.fit(mlesim.censored("exponential", stop_after=6), data, method="cox_snell")
    assert fit.params["rate"] == pytest.approx(5 / data["time"].sum(), rel=1e-5)


BURR = mlesim.Model(
    lambda x, c, k: np.log(c * k) + (c - 1) * np.log(x) - (k + 1) * np.log(1 + x**c),
    params={"c": positive, "k": positive},
    support=positive,
)
RANDOMLY_CENSORED = mlesim.censored("weibull", at=lambda rng, size: rng.exponential(4, size))


@pytest.mark.parametrize(
    ("model", "theta"),
    [
        (BURR, [3, 0.7]),
        (models.normal, [1e6, 1e-3]),
        (models.geometric, [0.002]),
        (RANDOMLY_CENSORED, [2, 3]),
        (mlesim.censored("weibull", at=ROWS["trials"].to_numpy()), [2, 3]),
        (mlesim.censored("weibull", visits=[1, 2, 4]), [2, 3]),
        (mlesim.zero_inflated("exponential"), [2, 0.3]),
        (mlesim.regression("binomial", "y ~ x", ROWS, trials="trials"), [-1, 1]),
        (mlesim.regression("bernoulli", "y ~ x", ROWS, link="probit"), [0.2, 0.5]),
        (mlesim.regression(mlesim.censored("exponential", at=2), "time + event ~ x", ROWS), [0, 1]),
    ],
)
def test_batched_expectations_are_those_integrated_for_one_theta(model, theta):
    model = model.prepared()
    samples = model.draw(np.random.default_rng(0), np.array(theta, dtype=float), 3, 40)
    maxima, rows = fit_samples(model, samples), np.arange(3)
    with np.errstate(all="ignore"):
        found = model.expectations(samples).at(maxima.theta, maxima.peaks.units, rows)
    assert found.regular.all()
    covariance, units = found.covariance[..., 1], maxima.peaks.units[:, 1]
    bound = cramer_rao(model, maxima.theta[:, 1], 40)
    assert np.sqrt(np.diag(covariance)) * units == pytest.approx(bound, rel=1e-6)
    bias = -covariance @ found.adjustment[:, 1] * units
    assert bias / bound == pytest.approx(cox_snell(model, maxima.theta[:, 1], 40) / bound, abs=1e-6)
    firth = Estimation.of("firth", None)
    alone = firth.fit(model, samples.take(slice(1, 2)))
    assert alone.success[0]
    assert np.array_equal(alone.estimate[:, 0], firth.fit(model, samples).estimate[:, 1])


def test_a_second_mode_far_from_the_first_is_found():
    model = mlesim.Model(
        lambda x, a, b: (
            np.logaddexp(-((x - a) ** 2) / 2, -((x - b) ** 2) / 2) - np.log(8 * np.pi) / 2
        ),
        params={"a": mlesim.real, "b": mlesim.real},
    ).prepared()
    theta = np.array([[0.0], [300.0]])
    with np.errstate(all="ignore"):
        found = model.expectations(model.read(X)).at(theta, np.ones((2, 1)), np.zeros(1, int))
    assert found.covariance[..., 0] == pytest.approx(np.eye(2) * 2 / len(X))


def test_under_separation_firth_adds_a_half_to_each_cell_and_profiles_its_penalty():
    data = pd.DataFrame({"x": [0] * 6 + [1] * 5, "y": [0, 0, 0, 0, 1, 1] + [1] * 5})
    fit = mlesim.fit(mlesim.regression("bernoulli", "y ~ x", data), data, method="firth")
    assert fit.params["x"] == pytest.approx(np.log(5.5 / 0.5) - np.log(2.5 / 4.5))

    def profile(slope):
        def penalised(a):
            logs = special.log_expit([a, -a, a + slope, -a - slope])
            return -logs @ [2.5, 4.5, 5.5, 0.5]

        return -optimize.minimize_scalar(penalised).fun

    drops = [profile(fit.params["x"]) - profile(end) for end in fit.confint()["x"]]
    assert drops == pytest.approx([stats.chi2(1).ppf(0.95) / 2] * 2)


def test_a_cubic_in_the_year_loses_no_digits():
    data = pd.DataFrame({"t": 2000.0 + np.arange(40) % 20, "y": np.arange(40) ** 2 % 7 < 2})
    cubics = [
        mlesim.fit(
            mlesim.regression("bernoulli", "y ~ t + I(t**2) + I(t**3)", d), d, method="firth"
        )
        for d in (data, data.assign(t=data["t"] - 2010))
    ]
    assert cubics[0].params["I(t ** 3)"] == pytest.approx(cubics[1].params["I(t ** 3)"], rel=1e-4)


def test_without_a_penalty_the_profile_is_that_of_the_likelihood():
    plain = mlesim.fit("weibull", X).confint()
    for method in ("cox_snell", "firth"):
        assert mlesim.fit("weibull", X, method=method).confint() == plain


def test_firth_is_finite_in_every_replicate_of_a_study_with_separation():
    model = mlesim.regression("bernoulli", "y ~ x", ROWS)
    estimators = {"firth": mlesim.mle(method="firth")}
    theta = {"Intercept": -2, "x": 6}
    study = mlesim.simulate(model, theta, n=12, replicates=500, estimators=estimators)
    assert np.isfinite(study.estimates[["estimate", "se"]].to_numpy()).all()


@pytest.mark.parametrize("method", ["cox_snell", "firth"])
def test_an_estimate_on_an_edge_stays_and_irregular_models_are_refused(method):
    fit = mlesim.fit("bernoulli", [0, 0, 0, 0], method=method)
    assert (fit.status, fit.params["p"]) == ("boundary", 0)
    with pytest.raises(mlesim.InputError, match=r"not regular.*end of the support"):
        mlesim.fit("uniform", X, method=method)
    with pytest.raises(mlesim.InputError, match=r"not regular.*kink"):
        estimators = {"reduced": mlesim.mle(method=method)}
        mlesim.simulate("laplace", {"loc": 0, "scale": 1}, n=9, replicates=9, estimators=estimators)


def test_a_correction_that_leaves_the_domain_is_a_failure_that_says_so():
    fit = mlesim.fit("gamma", [1.0, 1.2], method="cox_snell")  # The bias is about 3 shape / n.
    assert not fit.success
    assert "out of the domain" in fit.message


def test_expected_errors_at_a_kink_and_reml_without_random_effects():
    fit = mlesim.fit("laplace", X[:9], se="expected")
    assert fit.se == pytest.approx(dict.fromkeys(fit.se, fit.params["scale"] / 3), rel=1e-4)
    with pytest.raises(mlesim.InputError, match="random effects"):
        mlesim.fit("normal", X, method="reml")
