"""The logistic distribution."""

from typing import Any

import numpy as np

from mlesim.distributions.domains import positive, real
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, loc: Any, scale: Any) -> Any:
    z = (x - loc) / scale
    return z - 2 * np.logaddexp(0, z) - np.log(scale)


def logsf(x: Any, loc: Any, scale: Any) -> Any:
    return -np.logaddexp(0, (x - loc) / scale)


def logcdf(x: Any, loc: Any, scale: Any) -> Any:
    return -np.logaddexp(0, (loc - x) / scale)


def sample(rng: np.random.Generator, size: int, loc: Any, scale: Any) -> Any:
    u = rng.random(size) + 2.0**-55  # Never 0, and too little to round any value up to 1.
    return loc + scale * np.log(u / (1 - u))


logistic = Model(
    logpdf,
    sample,
    params={"loc": real, "scale": positive},
    logsf=logsf,
    logcdf=logcdf,
    name="logistic",
    link_hints=LinkHints(single_peaked=True),
)
