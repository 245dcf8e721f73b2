"""Lifetimes, incomes and other quantities with a lower end."""

import numpy as np
from scipy.special import beta, gamma, i0

from mlesim import Model, interval, positive, real

from ..records import ModelCase, thetas


def all_positive(names: str) -> dict:
    return dict.fromkeys(names.split(), positive)


burr = Model(
    lambda x, c, k, scale: (
        np.log(c * k / scale) + (c - 1) * np.log(x / scale) - (k + 1) * np.log(1 + (x / scale) ** c)
    ),
    lambda rng, size, c, k, scale: scale * ((1 - rng.random(size)) ** (-1 / k) - 1) ** (1 / c),
    all_positive("c k scale"),
    positive,
)

generalized_gamma = Model(
    lambda x, a, d, p: np.log(p / a**d * x ** (d - 1) * np.exp(-((x / a) ** p)) / gamma(d / p)),
    lambda rng, size, a, d, p: a * rng.gamma(d / p, 1, size) ** (1 / p),
    all_positive("a d p"),
    positive,
)

threshold_weibull = Model(
    lambda x, shape, scale, threshold: np.where(
        x > threshold,
        np.log(shape / scale)
        + (shape - 1) * np.log((x - threshold) / scale)
        - ((x - threshold) / scale) ** shape,
        -np.inf,
    ),
    lambda rng, size, shape, scale, threshold: threshold + scale * rng.weibull(shape, size),
    {"shape": positive, "scale": positive, "threshold": real},
)

threshold_lognormal = Model(
    lambda x, mu, sigma, threshold: np.where(
        x > threshold,
        -np.log((x - threshold) * sigma * np.sqrt(2 * np.pi))
        - (np.log(x - threshold) - mu) ** 2 / (2 * sigma**2),
        -np.inf,
    ),
    lambda rng, size, mu, sigma, threshold: threshold + rng.lognormal(mu, sigma, size),
    {"mu": real, "sigma": positive, "threshold": real},
)

shifted_exponential = Model(
    lambda x, threshold, scale: np.where(
        x >= threshold, -np.log(scale) - (x - threshold) / scale, -np.inf
    ),
    lambda rng, size, threshold, scale: threshold + rng.exponential(scale, size),
    {"threshold": real, "scale": positive},
)

dagum = Model(
    lambda x, a, b, p: np.log(a * p / x * (x / b) ** (a * p) / ((x / b) ** a + 1) ** (p + 1)),
    params=all_positive("a b p"),
    support=positive,
)

gb2 = Model(
    lambda x, a, b, p, q: (
        np.log(a)
        + (a * p - 1) * np.log(x)
        - a * p * np.log(b)
        - np.log(beta(p, q))
        - (p + q) * np.log(1 + (x / b) ** a)
    ),
    lambda rng, size, a, b, p, q: b * (rng.gamma(p, 1, size) / rng.gamma(q, 1, size)) ** (1 / a),
    all_positive("a b p q"),
    positive,
)

exponentiated_weibull = Model(
    lambda x, alpha, k, scale: (
        np.log(alpha * k / scale)
        + (k - 1) * np.log(x / scale)
        + (alpha - 1) * np.log(1 - np.exp(-((x / scale) ** k)))
        - (x / scale) ** k
    ),
    params=all_positive("alpha k scale"),
    support=positive,
)

marshall_olkin_weibull = Model(
    lambda x, alpha, k, scale: (
        np.log(alpha * k / scale)
        + (k - 1) * np.log(x / scale)
        - (x / scale) ** k
        - 2 * np.log(1 - (1 - alpha) * np.exp(-((x / scale) ** k)))
    ),
    params=all_positive("alpha k scale"),
    support=positive,
)

gompertz_makeham = Model(
    lambda x, a, b, c: np.log(a * np.exp(b * x) + c) - c * x - a / b * (np.exp(b * x) - 1),
    params=all_positive("a b c"),
    support=positive,
)

hyperexponential = Model(
    lambda x, w, rate1, rate2: np.log(
        w * rate1 * np.exp(-rate1 * x) + (1 - w) * rate2 * np.exp(-rate2 * x)
    ),
    lambda rng, size, w, rate1, rate2: (
        rng.exponential(1, size) / np.where(rng.random(size) < w, rate1, rate2)
    ),
    {"w": interval(0, 0.5), "rate1": positive, "rate2": positive},
    positive,
)

rice = Model(
    lambda x, nu, sigma: (
        np.log(x / sigma**2) - (x**2 + nu**2) / (2 * sigma**2) + np.log(i0(x * nu / sigma**2))
    ),
    lambda rng, size, nu, sigma: np.hypot(rng.normal(nu, sigma, size), rng.normal(0, sigma, size)),
    all_positive("nu sigma"),
    positive,
)


def draw_birnbaum_saunders(rng, size, alpha, beta):
    w = alpha * rng.standard_normal(size) / 2
    return beta * (w + np.sqrt(w**2 + 1)) ** 2


birnbaum_saunders = Model(
    lambda x, alpha, beta: (
        np.log((np.sqrt(x / beta) + np.sqrt(beta / x)) / (2 * alpha * x * np.sqrt(2 * np.pi)))
        - (x / beta + beta / x - 2) / (2 * alpha**2)
    ),
    draw_birnbaum_saunders,
    all_positive("alpha beta"),
    positive,
)

inverse_gaussian = Model(
    lambda x, mu, lam: (
        0.5 * np.log(lam / (2 * np.pi * x**3)) - lam * (x - mu) ** 2 / (2 * mu**2 * x)
    ),
    lambda rng, size, mu, lam: rng.wald(mu, lam, size),
    all_positive("mu lam"),
    positive,
)

lomax = Model(
    lambda x, alpha, scale: np.log(alpha / scale) - (alpha + 1) * np.log(1 + x / scale),
    lambda rng, size, alpha, scale: scale * rng.pareto(alpha, size),
    all_positive("alpha scale"),
    positive,
)

lindley = Model(
    lambda x, rate: np.log(rate**2 / (rate + 1) * (1 + x) * np.exp(-rate * x)),
    params={"rate": positive},
    support=positive,
)

MODELS = {
    "Burr XII": ModelCase(burr, thetas("c k scale", (2, 3, 1), (2.8, 1.7, 6e4), (4.5, 0.6, 0.02))),
    "generalized gamma": ModelCase(
        generalized_gamma, thetas("a d p", (2, 3, 1.5), (900, 1.2, 0.8), (0.05, 2, 3))
    ),
    # The information is finite for a shape over 2.
    "threshold Weibull": ModelCase(
        threshold_weibull,
        thetas("shape scale threshold", (3, 2, 10), (4.5, 180, 350), (3.5, 0.004, 0.001)),
    ),
    "threshold lognormal": ModelCase(
        threshold_lognormal,
        thetas("mu sigma threshold", (1, 0.5, 5), (6.5, 0.4, -200), (-4, 0.7, 0.01)),
    ),
    "shifted exponential": ModelCase(
        shifted_exponential,
        thetas("threshold scale", (1, 2), (160, 830), (0.002, 0.01)),
        {"normality": "n times the error of the least observation is exponential"},
    ),
    "Dagum": ModelCase(dagum, thetas("a b p", (3, 1, 0.7), (4.2, 55e3, 0.4), (2, 0.3, 1.5))),
    "GB2": ModelCase(
        gb2, thetas("a b p q", (3, 1, 0.8, 1.2), (3.5, 48e3, 0.5, 0.9), (2, 250, 1.5, 1))
    ),
    "exponentiated Weibull": ModelCase(
        exponentiated_weibull, thetas("alpha k scale", (2, 1.5, 1), (0.4, 3, 90), (4, 0.8, 0.03))
    ),
    "Marshall-Olkin Weibull": ModelCase(
        marshall_olkin_weibull, thetas("alpha k scale", (3, 1.5, 1), (0.3, 2, 1200), (8, 1, 0.1))
    ),
    "Gompertz-Makeham": ModelCase(
        gompertz_makeham,
        thetas("a b c", (0.1, 1, 0.2), (5e-5, 0.09, 0.002), (4e-4, 0.12, 0.006)),
    ),
    "hyperexponential": ModelCase(
        hyperexponential,
        thetas("w rate1 rate2", (0.3, 0.2, 2), (0.1, 0.001, 0.02), (0.25, 900, 40)),
    ),
    "Rice": ModelCase(rice, thetas("nu sigma", (2, 1), (120, 30), (3e-3, 1e-3))),
    "Birnbaum-Saunders": ModelCase(
        birnbaum_saunders, thetas("alpha beta", (0.5, 1), (0.17, 132), (1.5, 2e5))
    ),
    "inverse Gaussian": ModelCase(
        inverse_gaussian, thetas("mu lam", (1, 3), (3.6, 1.7), (0.02, 0.4))
    ),
    "Lomax": ModelCase(lomax, thetas("alpha scale", (2.5, 1), (1.5, 12e3), (0.8, 0.05))),
    "Lindley": ModelCase(lindley, thetas("rate", (1,), (0.187,), (25,))),
}
