"""The double exponential distribution. Its likelihood has a kink at each observation."""

from typing import Any

import numpy as np

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.domains import positive, real
from mlesim.distributions.families._summaries import mean
from mlesim.distributions.linear_programs import laplace_regression
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, loc: Any, scale: Any) -> Any:
    return -np.abs((x - loc) / scale) - np.log(2 * scale)


def logsf(x: Any, loc: Any, scale: Any) -> Any:
    z = (x - loc) / scale
    return smooth_switch(z > 0, -z - np.log(2), np.log1p(-0.5 * np.exp(z)))


def logcdf(x: Any, loc: Any, scale: Any) -> Any:
    return logsf(-x, -loc, scale)


def sample(rng: np.random.Generator, size: int, loc: Any, scale: Any) -> Any:
    return loc + scale * np.copysign(rng.standard_exponential(size), rng.random(size) - 0.5)


def mle(x: Any) -> Any:
    ordered, n = np.sort(x), x.shape[-1]
    loc = ordered[..., (n - 1) // 2] / 2 + ordered[..., n // 2] / 2
    return {"loc": loc, "scale": mean(np.abs(x - loc[..., None]))}


laplace = Model(
    logpdf,
    sample,
    params={"loc": real, "scale": positive},
    logsf=logsf,
    logcdf=logcdf,
    mle=mle,
    name="laplace",
    link_hints=LinkHints(single_peaked=True, solver=laplace_regression),
)
