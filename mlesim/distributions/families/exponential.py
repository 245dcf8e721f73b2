"""A waiting time with a constant hazard."""

from typing import Any

import numpy as np

from mlesim.distributions.domains import nonnegative, positive
from mlesim.distributions.families._summaries import mean
from mlesim.distributions.links import LINK_FUNCTIONS, PREDICTOR, Link, LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, rate: Any) -> Any:
    return np.log(rate) - rate * x


def logsf(x: Any, rate: Any) -> Any:
    return -rate * x


def sample(rng: np.random.Generator, size: int, rate: Any) -> Any:
    return rng.standard_exponential(size) * (1 / rate)


def mle(x: Any) -> Any:
    return {"rate": 1 / mean(x)}


#: In a regression, the predictor is the log of the mean.
_LINK = Link(
    "log",
    ("rate",),
    lambda eta, _: {"rate": np.exp(-eta)},
    lambda v: {PREDICTOR: -np.log(v["rate"])},
    response=LINK_FUNCTIONS["log"],
)

exponential = Model(
    logpdf,
    sample,
    params={"rate": positive},
    support=nonnegative,
    logsf=logsf,
    mle=mle,
    name="exponential",
    link_hints=LinkHints(_LINK, single_peaked=True),
)
