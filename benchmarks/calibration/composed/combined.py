"""Mixtures, truncation, extra zeros and censoring, around built-in families and users' own."""

import numpy as np

from mlesim import Model, censored, mixture, models, positive, truncated, unit, zero_inflated

from ..records import ModelCase, thetas

gompertz = Model(
    lambda x, a, b: np.log(a * np.exp(b * x) * np.exp(-a / b * (np.exp(b * x) - 1))),
    params={"a": positive, "b": positive},
    support=positive,
    logsf=lambda x, a, b: -a / b * (np.exp(b * x) - 1),
)

#: A share never fails, so the density has a mass of 1 - cured.
weibull_cure = Model(
    lambda x, cured, k, lam: np.log(
        (1 - cured) * k / lam * (x / lam) ** (k - 1) * np.exp(-((x / lam) ** k))
    ),
    lambda rng, size, cured, k, lam: np.where(
        rng.random(size) < cured, np.inf, lam * rng.weibull(k, size)
    ),
    {"cured": unit, "k": positive, "lam": positive},
    positive,
    logsf=lambda x, cured, k, lam: np.log(cured + (1 - cured) * np.exp(-((x / lam) ** k))),
)

MODELS = {
    "mixture of two normals": ModelCase(
        mixture("normal", "normal"),
        thetas(
            "weight[0] mu[0] sigma[0] mu[1] sigma[1]",
            (0.4, 0, 1, 4, 1.5),
            (0.36, 54.6, 5.9, 80.1, 5.9),
            (0.8, 0, 0.01, 0, 0.05),
        ),
    ),
    "mixture of three Poissons": ModelCase(
        mixture("poisson", "poisson", "poisson"),
        thetas(
            "weight[0] weight[1] rate[0] rate[1] rate[2]",
            (0.3, 0.4, 1, 7, 20),
            (0.5, 0.3, 0.5, 6, 30),
            (0.2, 0.3, 100, 150, 220),
        ),
    ),
    "censored mixture of early failures and wear": ModelCase(
        censored(mixture("exponential", "weibull")),
        thetas(
            "weight[0] rate shape scale at",
            (0.3, 2, 4, 5, 6),
            (0.15, 0.02, 3, 900, 1000),
            (0.5, 1, 6, 10, 12),
        ),
    ),
    "Weibull cure model": ModelCase(
        censored(weibull_cure, at=lambda rng, size: rng.uniform(2, 10, size)),
        thetas("cured k lam", (0.3, 1.5, 2), (0.6, 1, 1), (0.1, 3, 4)),
    ),
    "Gompertz with delayed entry": ModelCase(
        censored(truncated(gompertz, low=np.linspace(60, 85, 20)), at=95),
        thetas("a b", (3e-5, 0.095), (1e-3, 0.05), (2e-6, 0.13)),
    ),
    "Weibull, stopped at 60% failed": ModelCase(
        censored("weibull", stop_share=0.6), thetas("shape scale", (2, 3), (0.7, 1500), (9, 0.02))
    ),
    "normal, truncated on both sides": ModelCase(
        truncated("normal", 0, 10), thetas("mu sigma", (4, 2), (0, 3), (9, 1))
    ),
    "negative binomial hurdle": ModelCase(
        zero_inflated(truncated("negative_binomial", low=1)),
        thetas("mean size zero", (4, 2, 0.4), (20, 1, 0.1), (2, 3, 0.7)),
    ),
    "gamma with exact zeros": ModelCase(
        zero_inflated("gamma"),
        thetas("shape scale zero", (0.7, 8, 0.6), (2, 3000, 0.9), (10, 0.01, 0.1)),
    ),
    "negative binomial by its dispersion": ModelCase(
        models.negative_binomial.reparameterize(
            {"mean": positive, "alpha": positive}, size=lambda alpha: 1 / alpha
        ),
        thetas("mean alpha", (5, 0.5), (0.8, 2), (200, 0.05)),
    ),
}
