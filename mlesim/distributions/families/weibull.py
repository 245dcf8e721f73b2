"""A lifetime whose hazard is a power of time."""

from typing import Any

import numpy as np

from mlesim.distributions.domains import positive
from mlesim.distributions.families._summaries import mean_and_sd
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, shape: Any, scale: Any) -> Any:
    z = shape * (np.log(x) - np.log(scale))
    return z - np.exp(z) + (np.log(shape) - np.log(x))


def logsf(x: Any, shape: Any, scale: Any) -> Any:
    return -np.exp(shape * (np.log(x) - np.log(scale)))


def sample(rng: np.random.Generator, size: int, shape: Any, scale: Any) -> Any:
    return scale * rng.standard_exponential(size) ** (1 / shape)


def start(x: Any) -> Any:
    # log x has the variance pi**2 / (6 shape**2) and the mean log(scale) - 0.577 / shape.
    centre, spread = mean_and_sd(np.log(x))
    shape = np.pi / np.sqrt(6) / spread
    return {"shape": shape, "scale": np.exp(centre + np.euler_gamma / shape)}


weibull = Model(
    logpdf,
    sample,
    params={"shape": positive, "scale": positive},
    support=positive,
    logsf=logsf,
    start=start,
    name="weibull",
    link_hints=LinkHints(single_peaked=True),
)
