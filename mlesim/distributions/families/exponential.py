"""A waiting time with a constant hazard."""

from typing import Any

import numpy as np

from mlesim.distributions.domains import nonnegative, positive
from mlesim.distributions.families._summaries import mean
from mlesim.distributions.model import Model


def logpdf(x: Any, rate: Any) -> Any:
    return np.log(rate) - rate * x


def logsf(x: Any, rate: Any) -> Any:
    return -rate * x


def sample(rng: np.random.Generator, size: int, rate: Any) -> Any:
    return rng.standard_exponential(size) * (1 / rate)


def mle(x: Any) -> Any:
    return {"rate": 1 / mean(x)}


exponential = Model(
    logpdf,
    sample,
    params={"rate": positive},
    support=nonnegative,
    logsf=logsf,
    mle=mle,
    name="exponential",
)
