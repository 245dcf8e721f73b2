"""The uniform distribution from 0 to an unknown upper end."""

from typing import Any

import numpy as np

from mlesim.distributions.domains import nonnegative, positive
from mlesim.distributions.linear_programs import uniform_regression
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, upper: Any) -> Any:
    return np.where(x <= upper, -np.log(upper), -np.inf)


def logsf(x: Any, upper: Any) -> Any:
    return np.where(x < upper, np.log1p(-x / upper), -np.inf)


def sample(rng: np.random.Generator, size: int, upper: Any) -> Any:
    return upper * rng.random(size)


def mle(x: Any) -> Any:
    return {"upper": x.max(axis=-1)}


uniform = Model(
    logpdf,
    sample,
    params={"upper": positive},
    support=nonnegative,
    logsf=logsf,
    mle=mle,
    name="uniform",
    link_hints=LinkHints(solver=uniform_regression),
)
