"""A positive value whose logarithm is normal(mu, sigma)."""

from typing import Any

import numpy as np

from mlesim.distributions.domains import positive, real
from mlesim.distributions.families import normal
from mlesim.distributions.families._summaries import mean_and_sd
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, mu: Any, sigma: Any) -> Any:
    return normal.logpdf(np.log(x), mu, sigma) - np.log(x)


def logsf(x: Any, mu: Any, sigma: Any) -> Any:
    return normal.logsf(np.log(x), mu, sigma)


def logcdf(x: Any, mu: Any, sigma: Any) -> Any:
    return normal.logcdf(np.log(x), mu, sigma)


def sample(rng: np.random.Generator, size: int, mu: Any, sigma: Any) -> Any:
    return np.exp(normal.sample(rng, size, mu, sigma))


def mle(x: Any) -> Any:
    return mean_and_sd(np.log(x))


lognormal = Model(
    logpdf,
    sample,
    params={"mu": real, "sigma": positive},
    support=positive,
    logsf=logsf,
    logcdf=logcdf,
    mle=mle,
    name="lognormal",
    link_hints=LinkHints(single_peaked=True),
)
