"""Finite mixtures: their names, densities, samplers, fits and the order of their components."""

import json

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import find
from scipy import special, stats

import mlesim
from mlesim import (
    Estimate,
    InputError,
    censored,
    mixture,
    models,
    strategies,
    truncated,
    zero_inflated,
)

two_normals = mixture("normal", "normal")
THETA = {"weight": [0.3, 0.7], "mu": [0, 5], "sigma": [1, 2]}


def test_faithful_agrees_with_mclust(shared_data):
    known = json.loads((shared_data / "models/reference.json").read_text())
    known = known["faithful_waiting"]["fits"]["normal_mixture2"]
    fit = mlesim.fit(two_normals, pd.read_csv(shared_data / "models/faithful_waiting.csv"))
    names = {
        "w1": "weight[0]",
        "mu1": "mu[0]",
        "mu2": "mu[1]",
        "sd1": "sigma[0]",
        "sd2": "sigma[1]",
    }
    for theirs, ours in names.items():
        assert fit.params[ours] == pytest.approx(known["estimates"][theirs], 1e-6)
        assert fit.se[ours] == pytest.approx(known["se_observed"][theirs], 1e-5)
    assert fit.se["weight[1]"] == pytest.approx(fit.se["weight[0]"])
    assert fit.loglik == pytest.approx(known["loglik"], abs=1e-7) and fit.path.compiled
    # With the labels exchanged, a weight of 0.64 is as likely, but it is the other component's.
    assert fit.confint(method="profile")["weight[0]"] == pytest.approx((0.30, 0.42), abs=0.005)


@pytest.mark.parametrize(
    ("parts", "names", "constants"),
    [
        (
            ("gamma", "weibull", "normal"),
            "weight[0] weight[1] shape[0] scale[0] shape[1] scale[1] mu sigma",
            "",
        ),
        ((models.normal.fix(mu=0), "normal"), "weight[0] sigma[0] mu[1] sigma[1]", ""),
        (("binomial", "binomial"), "weight[0] p[0] p[1]", "trials"),
        (
            (models.poisson.fix(exposure=2), "poisson"),
            "weight[0] rate[0] rate[1]",
            "exposure[0] exposure[1]",
        ),
        (
            (mixture("geometric", "poisson"), "bernoulli"),
            "weight[0] subweight[0] p[0] rate p[1]",
            "exposure",
        ),
    ],
)
def test_only_shared_names_get_an_index(parts, names, constants):
    model = mixture(*parts)
    assert (list(model.params), list(model.constants)) == (names.split(), constants.split())


def test_unlike_supports_give_scipys_density_and_draws():
    parts = stats.norm(0, 1), stats.gamma(2, scale=1), stats.truncnorm(1, np.inf, 3, 1)
    model, weights = mixture("normal", "gamma", truncated("normal", 4)), [0.2, 0.5, 0.3]
    model = cloudpickle.loads(cloudpickle.dumps(eval(model.expression)))
    theta, x = np.array([0.2, 0.5, 0, 1, 2, 1, 3, 1]), np.array([-50, -1, 0, 2, 4, 7, 900])
    expected = special.logsumexp([part.logpdf(x) for part in parts], 0, np.c_[weights])
    assert model.log_density(x, theta) == pytest.approx(expected) and model.path.compiled
    drawn = model.draw(np.random.default_rng(0), theta, 1, 4000).values[0]
    assert (
        stats.kstest(drawn, lambda x: weights @ np.array([p.cdf(x) for p in parts])).pvalue > 1e-3
    )


@pytest.mark.parametrize(
    "model",
    [
        censored(mixture("exponential", "lognormal"), at=2),
        mixture(censored("exponential", at=2), censored("lognormal", at=2)),
    ],
)
def test_a_censored_value_has_the_mixed_survival_function(model):
    data, first, second = {"time": [0.5, 2], "event": [1, 0]}, stats.expon(), stats.lognorm(1)
    value = model.likelihood(model.read(data)).value(np.array([[0.25], [1], [0], [1.0]]))
    terms = [
        0.25 * first.pdf(0.5) + 0.75 * second.pdf(0.5),
        0.25 * first.sf(2) + 0.75 * second.sf(2),
    ]
    assert value == pytest.approx(np.log(terms).sum()) and model.path.compiled


def test_at_an_atom_only_probabilities_count():
    model = mixture(zero_inflated("lognormal"), "exponential")
    assert np.exp(model.log_density([0], np.array([0.5, 0, 1, 0.2, 3]))) == pytest.approx(0.1)


def test_a_component_may_need_substitutes_to_be_traced():
    own = mlesim.Model(lambda x, m: stats.norm.logpdf(x, m), params={"m": mlesim.real})
    assert mixture(own, own).path.compiled


def test_vectors_are_mixed():
    """Clusters this far apart have their own means and covariances as the estimates."""
    rng, normal = np.random.default_rng(0), models.multivariate_normal(2)
    far, near = rng.normal([30, -20], 2, (40, 2)), rng.normal(0, 1, (60, 2))
    fit = mlesim.fit(mixture(normal, normal), np.r_[far, near])
    whole = fit.model.whole(fit.params)
    assert whole["weight"] == pytest.approx([0.6, 0.4]) and fit.path.compiled
    assert whole["mean"] == pytest.approx(np.array([near.mean(0), far.mean(0)]))
    assert whole["cov"][1] == pytest.approx(np.cov(far.T, ddof=0))


@pytest.mark.parametrize("sizes", [(70, 60, 20), (20, 60, 70)])
def test_the_higher_of_two_clear_peaks_is_found(sizes):
    """Two components can join either pair of three clusters. EM from each split finds its peak."""
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(10 * k, 1, size) for k, size in enumerate(sizes)])

    def by_em(cut):
        shares = np.array([x < cut, x > cut], float)
        for _ in range(50):
            mu = shares @ x / shares.sum(1)
            sigma = np.sqrt((shares * (x - mu[:, None]) ** 2).sum(1) / shares.sum(1))
            parts = shares.mean(1)[:, None] * stats.norm.pdf(x, mu[:, None], sigma[:, None])
            shares = parts / parts.sum(0)
        return np.log(parts.sum(0)).sum()

    assert mlesim.fit(two_normals, x).loglik == pytest.approx(max(by_em(5), by_em(15)))


@pytest.mark.parametrize("side", [-1, 1])
def test_a_free_component_is_found_on_either_side_of_a_fixed_one(side):
    model = mixture(models.normal.fix(mu=0), "normal")
    quantiles = stats.norm.ppf(np.arange(0.5, 100) / 100)
    samples = model.read(np.r_[quantiles, side * 20 + quantiles])
    start = model.named(model.prepared().first_guess(samples)[:, 0])
    assert start["mu[1]"] == pytest.approx(side * 20, abs=2)


def test_theta_is_put_in_order_unless_components_have_been_made_unlike():
    swapped = {name: values[::-1] for name, values in THETA.items()}
    assert two_normals.at(swapped)[1] == pytest.approx([0.3, 0, 1, 5, 2])
    assert two_normals.fix(**{"sigma[0]": 2}).at(swapped)[1] == pytest.approx([0.7, 5, 0, 1])
    by_weight = two_normals.restrict(lambda weight: weight[0] > 0.5)
    assert by_weight.at(swapped)[1] == pytest.approx([0.7, 5, 2, 0, 1])


def test_components_with_a_common_sigma_are_still_alike():
    params = {"weight": mlesim.simplex(2), "mu": mlesim.vector(2), "s": mlesim.positive}
    theta = {"weight": [0.7, 0.3], "mu": [5, 0], "s": 1}
    common = two_normals.reparameterize(params, sigma=lambda s: [s, s])
    assert common.at(theta)[1] == pytest.approx([0.3, 0, 5, 1])
    unequal = two_normals.reparameterize(params, sigma=lambda s: [s, 2 * s])
    assert unequal.at(theta)[1] == pytest.approx([0.7, 5, 0, 1])


def test_a_few_values_far_from_the_rest_are_a_component():
    """Three values that are spread as widely as the rest are no spike, though they are few."""
    x = np.r_[stats.norm.ppf(np.arange(0.5, 22) / 22), 4.2, 5, 5.8]
    fit = mlesim.fit(two_normals, x)
    assert fit.params["mu[1]"] == pytest.approx(5, abs=0.01) and "few" not in fit.message


def test_fits_are_in_order_with_their_own_standard_errors():
    """With one centre, half of the climbs end with the labels the other way round."""
    theta = np.array([0.5, 0, 1, 0, 6])
    for x in two_normals.draw(np.random.default_rng(0), theta, 6, 300).values:
        fit = mlesim.fit(two_normals, x)
        wide = int(fit.params["sigma[1]"] > fit.params["sigma[0]"])
        assert fit.params["mu[0]"] < fit.params["mu[1]"]
        assert fit.se[f"mu[{wide}]"] > 2 * fit.se[f"mu[{1 - wide}]"]


def estimates_of(estimator, theta, model=two_normals):
    study = mlesim.simulate(
        model, theta, n=60, replicates=8, estimators={"own": estimator}, workers=1
    )
    return study.estimates.groupby("parameter", observed=True)[["estimate", "se", "lower"]]


def test_anyones_estimates_are_put_in_order():
    def backwards(x):
        params = {"weight[0]": 0.6, "mu": [7, 1], "sigma": [3, 4]}
        return Estimate(params, se={"weight[0]": 0.1, "mu": [0.7, 0.2], "sigma": [0.3, 0.4]})

    model = two_normals.derive(gap=lambda mu: mu[1] - mu[0])
    found = estimates_of(backwards, THETA, model).mean()
    assert found.loc["mu[0]"].tolist() == pytest.approx([1, 0.2, 1 - 1.96 * 0.2], 1e-3)
    assert found.loc["weight[0]"].tolist() == pytest.approx([0.4, 0.1, 0.4 - 0.196], 1e-3)
    assert found.estimate[["sigma[0]", "gap"]].tolist() == [4, 6]
    assert estimates_of(lambda x: {"mu": [7, 1]}, THETA).mean().estimate.tolist() == [1, 7]


def test_components_that_truly_share_their_first_parameter_are_ordered_by_the_next():
    theta = {"weight": [0.5, 0.5], "mu": [0, 0], "sigma": [1, 9]}
    found = estimates_of("mle", theta)
    assert found.max().estimate["sigma[0]"] < 3 < found.min().estimate["sigma[1]"]


def test_an_angle_keeps_its_label_across_the_cut():
    theta = {"weight": [0.3, 0.7], "mu": [0, 3.14], "kappa": [9, 9]}
    found = estimates_of("mle", theta, mixture("von_mises", "von_mises"))
    assert found.min().estimate["mu[0]"] > -1 and found.max().estimate["mu[0]"] < 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: two_normals.at(THETA | {"weight": [0.3, 0.8]}), r"weight\[1\] must sum to 1"),
        (lambda: mixture("normal"), "from 2 to"),
        (lambda: mixture("normal", "poisson"), "use zero_inflated"),
        (lambda: mixture("normal", "von_mises"), "cannot be mixed"),
        (lambda: mixture(censored("weibull", at=1), censored("weibull", at=2)), "Mix first"),
        (
            lambda: mixture(*[mlesim.regression("normal", "y ~ x", {"x": [1, 2]})] * 2),
            "covariates last",
        ),
    ],
)
def test_what_makes_no_sense_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_mixed_regressions_are_ordered_only_if_their_covariates_are_the_same():
    data, rest = {"x": [0, 1, 2], "z": [1, 0, 1]}, {"weight": [0.3, 0.7], "sigma": [1, 2]}
    lines = {"mu[0].Intercept": 5, "mu[0].x": -1, "mu[1].Intercept": 0, "mu[1].x": 2}
    alike = mlesim.regression(two_normals, "y ~ x", data)
    assert alike.at(lines | rest)[1] == pytest.approx([0, 2, 5, -1, 0.7, 2, 1])
    unlike = mlesim.regression(two_normals, "y ~ x", data, on="mu[0]", formulas={"mu[1]": "~ z"})
    lines = {"Intercept": 5, "x": -1, "mu[1].Intercept": 0, "mu[1].z": 2}
    assert unlike.at(lines | rest)[1] == pytest.approx([5, -1, 0, 2, 0.3, 1, 2])


def test_only_a_component_that_can_narrow_onto_a_value_has_spikes():
    plane = models.multivariate_normal(2)
    lines = mlesim.regression(two_normals, "y ~ x", {"x": [0, 1]})
    for model in (two_normals, mixture("exponential", "gamma"), mixture(plane, plane), lines):
        assert model.has_spikes
    for part in ("exponential", "negative_binomial", plane.fix(cov=np.eye(2))):
        assert not mixture(part, part).has_spikes
    assert not two_normals.fix(sigma=[1, 2]).has_spikes


def test_the_simplest_drawn_theta_has_distinct_components_that_all_occur():
    def simplest(model):
        return model.whole(find(strategies.thetas(model), lambda _: True))

    assert simplest(two_normals)["mu"].tolist() == [0, 5]
    found = simplest(mixture("poisson", "poisson", "poisson"))
    assert found["rate"].tolist() == [1, 5, 25]
    assert found["weight"] == pytest.approx([1 / 3] * 3, abs=0.01)
