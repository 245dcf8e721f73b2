"""Models of vectors, and one with a joint constraint."""

import numpy as np

from mlesim import Model, choice, covariance, mixture, models, positive, unit, vector

from ..records import ModelCase, thetas

T_DEGREES = 5


def clayton_logpdf(x, rate1, rate2, delta):
    """Clayton's copula joins the survival functions of two exponential lifetimes."""
    u, v = np.exp(-rate1 * x[:, 0]), np.exp(-rate2 * x[:, 1])
    copula = (1 + delta) * (u * v) ** (-1 - delta) * (u**-delta + v**-delta - 1) ** (-2 - 1 / delta)
    return np.log(copula * rate1 * u * rate2 * v)


def clayton_sample(rng, size, rate1, rate2, delta):
    frailty = rng.gamma(1 / delta, 1, (size, 1))
    return np.log1p(rng.exponential(1, (size, 2)) / frailty) / delta / [rate1, rate2]


def t_logpdf(x, loc, shape):
    distance = np.sum((x - loc) @ np.linalg.inv(shape) * (x - loc), axis=1)
    normaliser = np.log(2 * np.pi * np.sqrt(np.linalg.det(shape)))
    return -normaliser - (T_DEGREES + 2) / 2 * np.log(1 + distance / T_DEGREES)


def t_sample(rng, size, loc, shape, divisors=1):
    normal = rng.multivariate_normal([0, 0], shape, size)
    return loc + normal / np.sqrt(rng.chisquare(T_DEGREES, (size, divisors)) / T_DEGREES)


def blood_group_logpdf(x, p, q):
    """The groups O, A, B and AB, from the frequencies p and q of the alleles A and B."""
    r = 1 - p - q
    chances = [r**2, p**2 + 2 * p * r, q**2 + 2 * q * r, 2 * p * q]
    return np.log(np.select([x == group for group in range(4)], chances))


def pair(first, second, between):
    return [[first, between], [between, second]]


MODELS = {
    "Clayton copula with exponential margins": ModelCase(
        Model(
            clayton_logpdf,
            clayton_sample,
            {"rate1": positive, "rate2": positive, "delta": positive},
            vector(2, positive),
        ),
        thetas("rate1 rate2 delta", (1, 2, 2), (0.01, 0.03, 0.5), (5, 0.2, 6)),
    ),
    "bivariate t": ModelCase(
        Model(t_logpdf, t_sample, {"loc": vector(2), "shape": covariance(2)}, vector(2)),
        thetas(
            "loc shape",
            ([0, 1], pair(1, 2, 0.5)),
            ([170, 70], pair(64, 100, 60)),
            ([0, 0], pair(1e-4, 4e-4, -1.8e-4)),
        ),
    ),
    "Dirichlet": ModelCase(
        models.dirichlet(3), thetas("alpha", ([2, 3, 5],), ([0.5, 0.5, 1],), ([40, 10, 100],))
    ),
    "mixture of two bivariate normals": ModelCase(
        mixture(models.multivariate_normal(2), models.multivariate_normal(2)),
        thetas(
            "weight mean cov",
            ([0.4, 0.6], [[0, 0], [4, 3]], [pair(1, 1, 0.3), pair(2, 1, -0.5)]),
            ([0.36, 0.64], [[2, 54], [4.3, 80]], [pair(0.07, 34, 0.4), pair(0.17, 36, 0.9)]),
            ([0.7, 0.3], [[0, 0], [1, 6]], [pair(1, 1, 0), pair(1, 2, 0)]),
        ),
    ),
    "ABO blood groups": ModelCase(
        Model(
            blood_group_logpdf, params={"p": unit, "q": unit}, support=choice(0, 1, 2, 3)
        ).restrict(lambda p, q: p + q < 1),
        thetas("p q", (0.28, 0.06), (0.2, 0.2), (0.45, 0.35)),
    ),
}
