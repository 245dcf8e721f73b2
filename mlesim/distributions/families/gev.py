"""The generalised extreme value distribution. A positive shape gives a heavy tail."""

from typing import Any

import numpy as np

from mlesim.compiler.special import log1p_ratio, log_one_minus_exp, smooth_switch
from mlesim.distributions.domains import positive, real
from mlesim.distributions.families import generalized_pareto
from mlesim.distributions.families._summaries import quantiles
from mlesim.distributions.model import Model


def logpdf(x: Any, loc: Any, scale: Any, shape: Any) -> Any:
    z = (x - loc) / scale
    y = z * log1p_ratio(shape * z)  # log(1 + shape z) / shape, a standard Gumbel variable
    return np.where(shape * z > -1, -(1 + shape) * y - np.exp(-y) - np.log(scale), -np.inf)


def logsf(x: Any, loc: Any, scale: Any, shape: Any) -> Any:
    z = (x - loc) / scale
    inside = log_one_minus_exp(-np.exp(-z * log1p_ratio(shape * z)))
    return np.where(shape * z > -1, inside, smooth_switch(shape > 0, 0.0, -np.inf))


def logcdf(x: Any, loc: Any, scale: Any, shape: Any) -> Any:
    z = (x - loc) / scale
    inside = -np.exp(-z * log1p_ratio(shape * z))
    return np.where(shape * z > -1, inside, smooth_switch(shape > 0, -np.inf, 0.0))


def sample(rng: np.random.Generator, size: int, loc: Any, scale: Any, shape: Any) -> Any:
    return loc + scale * generalized_pareto.bent(-np.log(rng.standard_exponential(size)), shape)


def start(x: Any) -> Any:
    # These quantiles are at the Gumbel values -1/2, 1/2 and 3/2, so their gaps grow by exp(shape).
    levels = np.exp(-np.exp([0.5, -0.5, -1.5]))
    least, low, centre, high, most = quantiles(x, (0, *levels, 1))
    scale = centre - low
    loc = low + scale / 2
    shape = np.clip(np.log((high - centre) / scale) / 2, -0.4, 1)  # Halved, since it is noisy.
    # Keep every observation well inside the support.
    shape = np.clip(shape, -0.7 * scale / (most - loc), 0.7 * scale / (loc - least))
    return {"loc": loc, "scale": scale, "shape": shape}


gev = Model(
    logpdf,
    sample,
    params={"loc": real, "scale": positive, "shape": real},
    logsf=logsf,
    logcdf=logcdf,
    start=start,
    name="gev",
)
