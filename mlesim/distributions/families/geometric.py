"""The number of trials up to and including the first success."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.domains import Domain, positive_counts
from mlesim.distributions.links import PREDICTOR, Link, LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, p: Any) -> Any:
    return np.log(p) + smooth_switch(x > 1, (x - 1) * np.log1p(-p), 0.0)


def logsf(x: Any, p: Any) -> Any:
    return x * np.log1p(-p)


def sample(rng: np.random.Generator, size: int, p: Any) -> Any:
    return np.floor(rng.standard_exponential(size) / -np.log1p(-p)) + 1


def mle(x: Any) -> Any:
    return {"p": 1 / x.mean(axis=-1)}


#: In a regression, the predictor is the log of the mean number of failures before the success.
_LINK = Link(
    "log",
    ("p",),
    lambda eta, _: {"p": special.expit(-eta)},
    lambda v: {PREDICTOR: -special.logit(v["p"])},
    working=lambda x, _: np.log(x - 0.5),
)

geometric = Model(
    logpdf,
    sample,
    params={"p": Domain(0.0, 1.0, closed_high=True)},
    support=positive_counts,
    logsf=logsf,
    mle=mle,
    name="geometric",
    link_hints=LinkHints(_LINK, single_peaked=True),
)
