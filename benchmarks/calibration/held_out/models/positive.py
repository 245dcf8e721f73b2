"""Lifetimes and incomes."""

import numpy as np
from scipy.special import kv, ndtr

from mlesim import Model, interval, positive, real

from ...models.positive import all_positive
from ...records import ModelCase, thetas

gamma_gompertz = Model(
    lambda x, b, s, beta: np.log(
        b * s * np.exp(b * x) * beta**s / (beta - 1 + np.exp(b * x)) ** (s + 1)
    ),
    lambda rng, size, b, s, beta: np.log1p(beta * np.expm1(rng.exponential(1 / s, size))) / b,
    all_positive("b s beta"),
    positive,
)


def power_weibull_logpdf(x, scale, nu, gamma):
    t = 1 + (x / scale) ** nu
    hazard = nu / (gamma * scale**nu) * x ** (nu - 1) * t ** (1 / gamma - 1)
    return np.log(hazard) + 1 - t ** (1 / gamma)


power_weibull = Model(power_weibull_logpdf, params=all_positive("scale nu gamma"), support=positive)

#: One hazard falls and the other rises, which tells the two causes apart.
bi_weibull = Model(
    lambda x, k1, scale1, k2, scale2: (
        np.log(k1 / scale1 * (x / scale1) ** (k1 - 1) + k2 / scale2 * (x / scale2) ** (k2 - 1))
        - (x / scale1) ** k1
        - (x / scale2) ** k2
    ),
    lambda rng, size, k1, scale1, k2, scale2: np.minimum(
        scale1 * rng.weibull(k1, size), scale2 * rng.weibull(k2, size)
    ),
    {"k1": interval(0, 1), "scale1": positive, "k2": interval(1, np.inf), "scale2": positive},
    positive,
)

generalized_inverse_gaussian = Model(
    lambda x, p, a, b: (
        np.log((a / b) ** (p / 2) / (2 * kv(p, np.sqrt(a * b))))
        + (p - 1) * np.log(x)
        - (a * x + b / x) / 2
    ),
    params={"p": real, "a": positive, "b": positive},
    support=positive,
)

chen = Model(
    lambda x, lam, beta: (
        np.log(lam * beta) + (beta - 1) * np.log(x) + x**beta + lam * (1 - np.exp(x**beta))
    ),
    lambda rng, size, lam, beta: np.log1p(rng.exponential(1 / lam, size)) ** (1 / beta),
    all_positive("lam beta"),
    positive,
)

frechet = Model(
    lambda x, alpha, scale: (
        np.log(alpha / scale) - (1 + alpha) * np.log(x / scale) - (x / scale) ** -alpha
    ),
    lambda rng, size, alpha, scale: scale / rng.weibull(alpha, size),
    all_positive("alpha scale"),
    positive,
)


def double_pareto_lognormal_logpdf(x, alpha, beta, nu, tau):
    z = (np.log(x) - nu) / tau
    upper = x ** (-alpha - 1) * np.exp(alpha * nu + (alpha * tau) ** 2 / 2) * ndtr(z - alpha * tau)
    lower = x ** (beta - 1) * np.exp(-beta * nu + (beta * tau) ** 2 / 2) * ndtr(-z - beta * tau)
    return np.log(alpha * beta / (alpha + beta) * (upper + lower))


double_pareto_lognormal = Model(
    double_pareto_lognormal_logpdf,
    lambda rng, size, alpha, beta, nu, tau: np.exp(
        rng.normal(nu, tau, size)
        + rng.exponential(1 / alpha, size)
        - rng.exponential(1 / beta, size)
    ),
    {"alpha": positive, "beta": positive, "nu": real, "tau": positive},
    positive,
)


def kappa_generalized_logpdf(x, alpha, beta, kappa):
    t = (x / beta) ** alpha
    root = np.sqrt(1 + kappa**2 * t**2)
    return np.log(
        alpha / beta * (x / beta) ** (alpha - 1) * (root - kappa * t) ** (1 / kappa) / root
    )


kappa_generalized = Model(
    kappa_generalized_logpdf,
    lambda rng, size, alpha, beta, kappa: (
        beta * (np.sinh(rng.exponential(kappa, size)) / kappa) ** (1 / alpha)
    ),
    all_positive("alpha beta kappa"),
    positive,
)

MODELS = {
    # It is the exponential at beta = 1, and identified elsewhere.
    "gamma-Gompertz": ModelCase(
        gamma_gompertz, thetas("b s beta", (1, 1.5, 20), (0.02, 0.6, 50), (0.12, 2, 3e4))
    ),
    "power generalized Weibull": ModelCase(
        power_weibull, thetas("scale nu gamma", (1, 2, 3), (75, 2.5, 5), (4000, 1.3, 2))
    ),
    "bi-Weibull": ModelCase(
        bi_weibull,
        thetas("k1 scale1 k2 scale2", (0.5, 3, 4, 1), (0.7, 110, 8, 80), (0.6, 9e4, 3, 2e4)),
    ),
    "generalized inverse Gaussian": ModelCase(
        generalized_inverse_gaussian,
        thetas("p a b", (0.5, 1, 1), (-1, 0.004, 300), (0.8, 60, 0.01)),
    ),
    "Chen": ModelCase(chen, thetas("lam beta", (0.5, 0.8), (0.02, 0.35), (3, 1.6))),
    "Fréchet": ModelCase(frechet, thetas("alpha scale", (2.5, 40), (1.2, 3e5), (7, 0.06))),
    "double Pareto-lognormal": ModelCase(
        double_pareto_lognormal,
        thetas("alpha beta nu tau", (2.5, 1.5, 10.6, 0.35), (1.2, 2, 7, 0.5), (3, 2, -1.5, 0.2)),
    ),
    "kappa-generalized": ModelCase(
        kappa_generalized,
        thetas("alpha beta kappa", (2, 1.1, 0.7), (2.5, 27e3, 0.75), (1.5, 620, 0.55)),
    ),
}
