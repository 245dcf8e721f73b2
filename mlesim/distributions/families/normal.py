"""The normal distribution, with standard deviation sigma."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import HALF_LOG_TWO_PI
from mlesim.distributions.domains import positive, real
from mlesim.distributions.families._summaries import mean_and_sd
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, mu: Any, sigma: Any) -> Any:
    return -0.5 * ((x - mu) / sigma) ** 2 - (np.log(sigma) + HALF_LOG_TWO_PI)


def logsf(x: Any, mu: Any, sigma: Any) -> Any:
    return special.log_ndtr((mu - x) / sigma)


def logcdf(x: Any, mu: Any, sigma: Any) -> Any:
    return special.log_ndtr((x - mu) / sigma)


def sample(rng: np.random.Generator, size: int, mu: Any, sigma: Any) -> Any:
    return mu + sigma * rng.standard_normal(size)


def mle(x: Any) -> Any:
    return mean_and_sd(x)


normal = Model(
    logpdf,
    sample,
    params={"mu": real, "sigma": positive},
    logsf=logsf,
    logcdf=logcdf,
    mle=mle,
    name="normal",
    link_hints=LinkHints(single_peaked=True),
)
