"""The Gumbel distribution of maxima."""

from typing import Any

import numpy as np

from mlesim.compiler.special import log_one_minus_exp
from mlesim.distributions.domains import positive, real
from mlesim.distributions.families._summaries import mean_and_sd
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, loc: Any, scale: Any) -> Any:
    z = (loc - x) / scale
    return z - np.exp(z) - np.log(scale)


def logsf(x: Any, loc: Any, scale: Any) -> Any:
    return log_one_minus_exp(logcdf(x, loc, scale))


def logcdf(x: Any, loc: Any, scale: Any) -> Any:
    return -np.exp((loc - x) / scale)


def sample(rng: np.random.Generator, size: int, loc: Any, scale: Any) -> Any:
    return loc - scale * np.log(rng.standard_exponential(size))


def start(x: Any) -> Any:
    # The variance is (pi scale)**2 / 6, and the mean is loc + 0.577 scale.
    centre, spread = mean_and_sd(x)
    scale = spread * (np.sqrt(6) / np.pi)
    return {"loc": centre - np.euler_gamma * scale, "scale": scale}


gumbel = Model(
    logpdf,
    sample,
    params={"loc": real, "scale": positive},
    logsf=logsf,
    logcdf=logcdf,
    start=start,
    name="gumbel",
    link_hints=LinkHints(single_peaked=True),
)
