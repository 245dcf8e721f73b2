"""Returns, masses and spectral lines."""

import numpy as np
from scipy.special import beta as beta_function
from scipy.special import erf, k1, voigt_profile

from mlesim import Model, interval, positive, real

from ...records import ModelCase, thetas


def nig_logpdf(x, mu, delta, beta, gamma):
    """The usual alpha is sqrt(beta^2 + gamma^2), so that each parameter has its own domain."""
    alpha, q = np.sqrt(beta**2 + gamma**2), np.sqrt(delta**2 + (x - mu) ** 2)
    return np.log(alpha * delta * k1(alpha * q) / (np.pi * q)) + delta * gamma + beta * (x - mu)


def draw_nig(rng, size, mu, delta, beta, gamma):
    variance = rng.wald(delta / gamma, delta**2, size)
    return rng.normal(mu + beta * variance, np.sqrt(variance))


nig = Model(nig_logpdf, draw_nig, {"mu": real, "delta": positive, "beta": real, "gamma": positive})


def skew_t_logpdf(x, a, b, mu, sigma):
    t = (x - mu) / sigma
    r = t / np.sqrt(a + b + t**2)
    constant = 2 ** (a + b - 1) * beta_function(a, b) * np.sqrt(a + b)
    return (a + 0.5) * np.log(1 + r) + (b + 0.5) * np.log(1 - r) - np.log(constant * sigma)


def draw_skew_t(rng, size, a, b, mu, sigma):
    u, v = rng.gamma(a, 1, size), rng.gamma(b, 1, size)
    return mu + sigma * np.sqrt(a + b) * (u - v) / (2 * np.sqrt(u * v))


skew_t = Model(
    skew_t_logpdf, draw_skew_t, {"a": positive, "b": positive, "mu": real, "sigma": positive}
)


def crystal_ball_logpdf(x, alpha, power, mu, sigma):
    z = (x - mu) / sigma
    a, b = (power / alpha) ** power * np.exp(-(alpha**2) / 2), power / alpha - alpha
    c = power / alpha / (power - 1) * np.exp(-(alpha**2) / 2)
    d = np.sqrt(np.pi / 2) * (1 + erf(alpha / np.sqrt(2)))
    shape = np.where(z > -alpha, np.exp(-(z**2) / 2), a * (b - z) ** -power)
    return np.log(shape / (sigma * (c + d)))


crystal_ball = Model(
    crystal_ball_logpdf,
    params={"alpha": positive, "power": interval(1, np.inf), "mu": real, "sigma": positive},
)

voigt = Model(
    lambda x, mu, sigma, gamma: np.log(voigt_profile(x - mu, sigma, gamma)),
    lambda rng, size, mu, sigma, gamma: (
        rng.normal(mu, sigma, size) + gamma * rng.standard_cauchy(size)
    ),
    {"mu": real, "sigma": positive, "gamma": positive},
)

MODELS = {
    "normal-inverse Gaussian": ModelCase(
        nig,
        thetas("mu delta beta gamma", (0, 1, 0.5, 1), (0.001, 0.008, -6, 60), (40, 12, 0.04, 0.07)),
    ),
    "Jones-Faddy skew t": ModelCase(
        skew_t, thetas("a b mu sigma", (3, 1.5, 0, 1), (1.1, 2.1, 1.7, 0.18), (2, 1.8, 300, 45))
    ),
    # The log-density has a continuous slope at the join, which is enough for the usual limits.
    "Crystal Ball": ModelCase(
        crystal_ball,
        thetas("alpha power mu sigma", (1, 3, 0, 1), (1.4, 2.5, 3.097, 0.012), (0.8, 4, 5280, 18)),
    ),
    "Voigt": ModelCase(
        voigt, thetas("mu sigma gamma", (0, 1, 0.5), (91.19, 1.8, 1.25), (656.28, 0.02, 0.008))
    ),
}
