"""Counts."""

import numpy as np
from scipy.special import betaln, gammaln

from mlesim import Model, counts, interval, positive, unit

from ..records import ModelCase, thetas

TRIALS = 12


def poisson_pmf(x, rate):
    return np.exp(x * np.log(rate) - rate - gammaln(x + 1))


def negative_binomial_logpmf(x, mu, k):
    return (
        gammaln(x + k)
        - gammaln(k)
        - gammaln(x + 1)
        + k * np.log(k / (k + mu))
        + x * np.log(mu / (k + mu))
    )


negative_binomial = Model(
    negative_binomial_logpmf,
    lambda rng, size, mu, k: rng.negative_binomial(k, k / (k + mu), size),
    {"mu": positive, "k": positive},
    counts,
)

zero_inflated_poisson = Model(
    lambda x, pi, rate: np.where(
        x == 0,
        np.log(pi + (1 - pi) * np.exp(-rate)),
        np.log(1 - pi) + x * np.log(rate) - rate - gammaln(x + 1),
    ),
    lambda rng, size, pi, rate: (rng.random(size) >= pi) * rng.poisson(rate, size),
    {"pi": unit, "rate": positive},
    counts,
)

zero_inflated_negative_binomial = Model(
    lambda x, pi, mu, k: np.log(
        pi * (x == 0) + (1 - pi) * np.exp(negative_binomial_logpmf(x, mu, k))
    ),
    lambda rng, size, pi, mu, k: (
        (rng.random(size) >= pi) * rng.negative_binomial(k, k / (k + mu), size)
    ),
    {"pi": unit, "mu": positive, "k": positive},
    counts,
)

beta_binomial = Model(
    lambda x, a, b: np.where(
        x <= TRIALS,
        gammaln(TRIALS + 1)
        - gammaln(x + 1)
        - gammaln(TRIALS - x + 1)
        + betaln(x + a, TRIALS - x + b)
        - betaln(a, b),
        -np.inf,
    ),
    lambda rng, size, a, b: rng.binomial(TRIALS, rng.beta(a, b, size)),
    {"a": positive, "b": positive},
    counts,
)

poisson_mixture = Model(
    lambda x, w, rate1, rate2: np.log(w * poisson_pmf(x, rate1) + (1 - w) * poisson_pmf(x, rate2)),
    lambda rng, size, w, rate1, rate2: rng.poisson(np.where(rng.random(size) < w, rate1, rate2)),
    {"w": interval(0, 0.5), "rate1": positive, "rate2": positive},
    counts,
)

zero_truncated_poisson = Model(
    lambda x, rate: np.where(
        x >= 1, x * np.log(rate) - np.log(np.exp(rate) - 1) - gammaln(x + 1), -np.inf
    ),
    params={"rate": positive},
    support=counts,
)

generalized_poisson = Model(
    lambda x, rate, lam: (
        np.log(rate) + (x - 1) * np.log(rate + lam * x) - rate - lam * x - gammaln(x + 1)
    ),
    params={"rate": positive, "lam": unit},
    support=counts,
)

MODELS = {
    "negative binomial": ModelCase(negative_binomial, thetas("mu k", (4, 2), (1.1, 0.6), (350, 8))),
    "zero-inflated Poisson": ModelCase(
        zero_inflated_poisson, thetas("pi rate", (0.3, 2.5), (0.6, 1), (0.1, 14))
    ),
    "zero-inflated negative binomial": ModelCase(
        zero_inflated_negative_binomial,
        thetas("pi mu k", (0.3, 5, 2), (0.15, 7, 1.5), (0.6, 60, 4)),
    ),
    "beta-binomial": ModelCase(beta_binomial, thetas("a b", (2, 3), (0.6, 4), (9, 3))),
    "two-Poisson mixture": ModelCase(
        poisson_mixture, thetas("w rate1 rate2", (0.3, 1, 6), (0.15, 9, 2), (0.35, 40, 65))
    ),
    "zero-truncated Poisson": ModelCase(zero_truncated_poisson, thetas("rate", (2,), (0.4,), (9,))),
    "generalized Poisson": ModelCase(
        generalized_poisson, thetas("rate lam", (2, 0.3), (0.6, 0.15), (15, 0.6))
    ),
}
