"""Student's t distribution, shifted and scaled."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import HALF_LOG_TWO_PI, log1p_ratio, stirling_error
from mlesim.distributions.domains import positive, real
from mlesim.distributions.families._summaries import quantiles
from mlesim.distributions.model import Model


def logpdf(x: Any, df: Any, loc: Any, scale: Any) -> Any:
    # The normal's constant, and corrections that each vanish as df grows, so that nothing cancels.
    errors = stirling_error((df + 1) / 2) - stirling_error(df / 2)
    normaliser = (log1p_ratio(1 / df) - 1) / 2 + errors - HALF_LOG_TWO_PI - np.log(scale)
    return normaliser - (df + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 * (1 / df))


def logsf(x: Any, df: Any, loc: Any, scale: Any) -> Any:
    return np.log(special.stdtr(df, (loc - x) / scale))


def logcdf(x: Any, df: Any, loc: Any, scale: Any) -> Any:
    return np.log(special.stdtr(df, (x - loc) / scale))


def sample(rng: np.random.Generator, size: int, df: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * rng.standard_t(df, size)


def start(x: Any) -> Any:
    outer_low, low, centre, high, outer_high = quantiles(x, (0.05, 0.25, 0.5, 0.75, 0.95))
    # The log of the ratio of these two ranges is about 0.89 + 0.85 / df from the normal to df = 1,
    # and the upper quartile about 0.674 + 0.3 / df.
    tail = np.clip((np.log((outer_high - outer_low) / (high - low)) - 0.89) / 0.85, 0.1, 2)
    return {"df": 1 / tail, "loc": centre, "scale": (high - low) / (1.349 + 0.6 * tail)}


student_t = Model(
    logpdf,
    sample,
    params={"df": positive, "loc": real, "scale": positive},
    logsf=logsf,
    logcdf=logcdf,
    start=start,
    name="student_t",
)
