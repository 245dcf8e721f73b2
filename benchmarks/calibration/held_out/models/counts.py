"""Counts."""

import numpy as np

from mlesim import Model, counts, positive, unit

from ...models.counts import negative_binomial_logpmf, poisson_pmf
from ...records import ModelCase, thetas

discrete_weibull = Model(
    lambda x, q, beta: np.log(q ** (x**beta) - q ** ((x + 1) ** beta)),
    params={"q": unit, "beta": positive},
    support=counts,
)


def draw_hurdle(rng, size, zero, mu, k):
    """A positive count is a sum of logarithmic terms, whose number is a Poisson one over 0."""
    p = k / (k + mu)
    rate = -k * np.log(p)
    first_arrival = -np.log1p(rng.random(size) * np.expm1(-rate))
    rest = rng.poisson(rng.gamma(k * (1 - first_arrival / rate), mu / k))
    return (rng.random(size) >= zero) * (rng.logseries(1 - p, size) + rest)


hurdle_negative_binomial = Model(
    lambda x, zero, mu, k: np.where(
        x == 0,
        np.log(zero),
        np.log(1 - zero) + negative_binomial_logpmf(x, mu, k) - np.log(1 - (k / (k + mu)) ** k),
    ),
    draw_hurdle,
    {"zero": unit, "mu": positive, "k": positive},
    counts,
)

#: A share `extra` of the counts is not Poisson, and a share `ones` of those is 1, the rest 0.
zero_one_inflated_poisson = Model(
    lambda x, extra, ones, rate: np.log(
        extra * ((1 - ones) * (x == 0) + ones * (x == 1)) + (1 - extra) * poisson_pmf(x, rate)
    ),
    lambda rng, size, extra, ones, rate: np.where(
        rng.random(size) < extra, rng.random(size) < ones, rng.poisson(rate, size)
    ),
    {"extra": unit, "ones": unit, "rate": positive},
    counts,
)

MODELS = {
    "discrete Weibull": ModelCase(
        discrete_weibull, thetas("q beta", (0.8, 1.3), (0.45, 0.7), (0.995, 1.8))
    ),
    "hurdle negative binomial": ModelCase(
        hurdle_negative_binomial, thetas("zero mu k", (0.4, 4, 1.5), (0.15, 6, 0.9), (0.7, 45, 3))
    ),
    "zero-and-one-inflated Poisson": ModelCase(
        zero_one_inflated_poisson,
        thetas("extra ones rate", (0.4, 0.3, 4), (0.65, 0.4, 2.8), (0.2, 0.5, 12)),
    ),
}
