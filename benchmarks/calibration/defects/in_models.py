"""Faults in a sampler or a density. The estimator is the built-in MLE."""

import numpy as np

from mlesim import Model

from ..building import literature
from ..models.real_line import draw_mixture
from ..records import Defect, Frequency, Kind, Multiple


def altered(name, size, logpdf=None, sample=None):
    model, theta = literature(name)
    wrong = Model(logpdf or model.logpdf, sample or model.sample, model.params, model.support)
    return Defect(wrong, theta, None, Kind.MODEL, "model", size)


skew_normal_logpdf = literature("skew-normal")[0].logpdf

# A wrong sampler here draws from the model at another theta, which gives the bias.
DEFECTS = {
    "Lomax sampler's scale 2% high": altered(
        "Lomax",
        Multiple("unbiasedness", 0.02),
        sample=lambda rng, size, alpha, scale: 1.02 * scale * rng.pareto(alpha, size),
    ),
    # It draws at d p in the place of d, and p is 1.5.
    "generalized gamma sampler in another parametrisation": altered(
        "generalized gamma",
        Multiple("unbiasedness", 0.5),
        sample=lambda rng, size, a, d, p: a * rng.gamma(d, 1, size) ** (1 / p),
    ),
    # sigma1 is 1, and sigma2 is 1.5.
    "mixture sampler given variances": altered(
        "two-normal mixture",
        Multiple("unbiasedness", 0.5),
        sample=lambda rng, size, w, mu1, sigma1, mu2, sigma2: draw_mixture(
            rng, size, w, mu1, sigma1**2, mu2, sigma2**2
        ),
    ),
    # The estimates are right, and every log-likelihood is n log(2) too low.
    "skew-normal density without its factor 2": altered(
        "skew-normal",
        Frequency(1),
        logpdf=lambda x, xi, omega, alpha: skew_normal_logpdf(x, xi, omega, alpha) - np.log(2),
    ),
}
