"""Identification, the score's variance, and sufficiency."""

import numpy as np
import pytest
from scipy import special

import mlesim
from mlesim import positive, real, verify
from mlesim.distributions.information import score_moments


def normal_logpdf(x, mean, sd=1.0):
    return -(((x - mean) / sd) ** 2 + np.log(2 * np.pi)) / 2 - np.log(sd)


def draw_skew_normal(rng, size, loc, scale, shape):
    values = rng.normal(size=size)
    return loc + scale * np.where(rng.normal(size=size) < shape * values, values, -values)


SKEW_NORMAL = mlesim.Model(
    lambda x, loc, scale, shape: (
        normal_logpdf(x, loc, scale) + np.log(1 + special.erf(shape * (x - loc) / scale / 2**0.5))
    ),
    draw_skew_normal,
    {"loc": real, "scale": positive, "shape": real},
)
CUBED_MEAN = mlesim.Model(
    lambda x, a: normal_logpdf(x, a**3),
    lambda rng, size, a: rng.normal(a**3, 1, size),
    {"a": real},
)


@pytest.mark.parametrize(
    ("model", "theta", "names"),
    [(SKEW_NORMAL, {"loc": 0, "scale": 1, "shape": 0}, "loc, shape"), (CUBED_MEAN, {"a": 0}, "a")],
)
def test_singular_information_is_blamed_on_neither_model_nor_estimator(model, theta, names):
    check = verify(model, theta, properties=["model", "normality"], max_fits=100, workers=1)
    assert check["model"].verdict == "holds"
    assert check["normality"].verdict == "inconclusive"
    assert f"information of {names} is singular" in check["normality"].reason


@pytest.mark.parametrize(
    ("mean", "domain"),
    [(lambda a, b: a * b, positive), (lambda a, b: a + 0 * b, real)],
    ids=["a curved ridge", "an unused parameter"],
)
def test_a_flat_direction_that_a_finite_step_confirms(mean, domain):
    model = mlesim.Model(
        lambda x, a, b: normal_logpdf(x, mean(a, b)),
        lambda rng, size, a, b: rng.normal(mean(a, b), 1, size),
        {"a": domain, "b": domain},
    )
    finding = verify(model, {"a": 2, "b": 0.3}, properties=["model"])["model"]
    assert finding.verdict == "violated"
    assert "stays flat" in finding.reason


def test_a_density_that_rounds_to_zero_has_no_moving_support():
    def logpdf(x, loc, shape):
        z = shape * (x - loc)
        return normal_logpdf(x, loc) + np.log(1 + np.sinh(z) / np.cosh(z))

    model = mlesim.Model(logpdf, params={"loc": real, "shape": real}).prepared()
    assert score_moments(model, np.array([0.0, 3.0])).regular.all()


def test_a_spread_that_the_likelihood_leaves_out():
    model = mlesim.JointModel(
        loglik=lambda x, mu: normal_logpdf(x, mu).sum(),
        sample=lambda rng, n, mu: rng.normal(mu, 1.4, n),
        params={"mu": real},
    )
    finding = verify(model, {"mu": 0}, properties=["model"])["model"]
    assert finding.verdict == "violated"
    assert "times the variance" in finding.reason


@pytest.mark.parametrize(("df", "verdict"), [(1e5, "violated"), (np.inf, "holds")])
def test_a_slight_departure_from_an_exponential_family(df, verdict):
    """The mean is sufficient for a normal location, and nothing of one dimension is for a t."""
    model = mlesim.models.normal.fix(sigma=1)
    if df < np.inf:
        model = mlesim.models.student_t.fix(df=df, scale=1)
    check = verify(model, dict.fromkeys(model.params, 0), properties=["sufficiency"])
    assert check["sufficiency"].verdict == verdict


def test_an_optimisers_noise_is_not_insufficiency():
    def sloppy(x):
        return x.mean() + 1e-7 * x[0]

    model = mlesim.models.normal.fix(sigma=1)
    assert verify(model, {"mu": 0}, estimator=sloppy, properties=["sufficiency"]).ok


def test_a_component_that_a_step_moves_out_of_the_data_is_no_fault():
    theta = {"weight": [0.001, 0.999], "mu": [0, 0.08], "sigma": [1, 1.46]}
    assert verify(mlesim.mixture("normal", "normal"), theta, properties=["model"]).ok
