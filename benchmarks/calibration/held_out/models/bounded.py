"""Proportions and angles."""

import numpy as np
from scipy.special import beta, expit, i0, ndtr

from mlesim import Model, circle, positive, real, unit

from ...models.positive import all_positive
from ...models.real_line import normal_pdf
from ...records import ModelCase, thetas

logit_normal = Model(
    lambda x, mu, sigma: np.log(normal_pdf(np.log(x / (1 - x)), mu, sigma) / (x * (1 - x))),
    lambda rng, size, mu, sigma: expit(rng.normal(mu, sigma, size)),
    {"mu": real, "sigma": positive},
    unit,
)

libby_novick = Model(
    lambda x, a, b, lam: np.log(
        lam**a * x ** (a - 1) * (1 - x) ** (b - 1) / (beta(a, b) * (1 - (1 - lam) * x) ** (a + b))
    ),
    params=all_positive("a b lam"),
    support=unit,
)

von_mises_with_guesses = Model(
    lambda x, guess, mu, kappa: np.log(
        (guess + (1 - guess) * np.exp(kappa * np.cos(x - mu)) / i0(kappa)) / (2 * np.pi)
    ),
    lambda rng, size, guess, mu, kappa: rng.vonmises(mu, kappa * (rng.random(size) >= guess)),
    {"guess": unit, "mu": circle, "kappa": positive},
    circle,
)


def projected_normal_logpdf(x, mu1, mu2):
    t = mu1 * np.cos(x) + mu2 * np.sin(x)
    return -np.log(2 * np.pi) - (mu1**2 + mu2**2) / 2 + np.log(1 + t * ndtr(t) / normal_pdf(t))


projected_normal = Model(
    projected_normal_logpdf,
    lambda rng, size, mu1, mu2: np.arctan2(rng.normal(mu2, 1, size), rng.normal(mu1, 1, size)),
    {"mu1": real, "mu2": real},
    circle,
)

MODELS = {
    "logit-normal": ModelCase(logit_normal, thetas("mu sigma", (0.8, 0.5), (-5, 0.9), (1, 2))),
    "Libby-Novick beta": ModelCase(
        libby_novick, thetas("a b lam", (2, 3, 0.4), (1.2, 2.5, 25), (3, 1.5, 2))
    ),
    "von Mises with guesses": ModelCase(
        von_mises_with_guesses,
        thetas("guess mu kappa", (0.25, 0, 8), (0.5, 2.6, 5), (0.1, -1.2, 30)),
    ),
    "projected normal": ModelCase(
        projected_normal, thetas("mu1 mu2", (1, 0.5), (-2.5, 0.3), (0.2, -0.6))
    ),
}
