"""Regressions on several parameters, and with covariates that are drawn in each replicate."""

from mlesim import censored, models, regression, zero_inflated

from ..models.wrapped import PATIENTS
from ..records import ModelCase, thetas


def trial(rng, size):
    return {"x": rng.normal(size=size), "treated": rng.binomial(1, 0.5, size)}


MODELS = {
    "zero-inflated Poisson regression": ModelCase(
        regression(zero_inflated("poisson"), "y ~ age", PATIENTS, formulas={"zero": "~ treated"}),
        thetas(
            "Intercept age zero.Intercept zero.treated",
            (0, 0.02, -1, 1),
            (3, -0.01, 0.5, -0.5),
            (-0.5, 0.025, -0.5, 0),
        ),
    ),
    "normal regression on the mean and the spread, random covariates": ModelCase(
        regression("normal", "y ~ x", trial, formulas={"sigma": "~ x"}),
        thetas(
            "Intercept x sigma.Intercept sigma.x",
            (1, 2, 0, 0.5),
            (500, -30, 4, 0),
            (0, 0, -3, -0.3),
        ),
    ),
    "censored Weibull regression, random covariates": ModelCase(
        regression(censored("weibull", at=5), "time + event ~ x + treated", trial),
        thetas(
            "Intercept x treated shape",
            (1.5, 0.3, 0.33, 1.5),
            (0.5, -1, 0, 0.8),
            (1.6, 0.1, -0.2, 4),
        ),
    ),
    "proportional odds, random covariates": ModelCase(
        regression(models.ordinal(3), "y ~ x + treated", trial),
        thetas("x treated cut", (1, 0.5, [-1, 1]), (0, -1, [-2, -0.5]), (2, 0, [0, 3])),
    ),
}
