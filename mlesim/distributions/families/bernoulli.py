"""One trial that succeeds with probability p."""

from typing import Any

import numpy as np

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.domains import Domain, unit
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, p: Any) -> Any:
    return smooth_switch(x > 0, np.log(p), np.log1p(-p))


def sample(rng: np.random.Generator, size: int, p: Any) -> Any:
    return rng.random(size) < p


def mle(x: Any) -> Any:
    return {"p": x.mean(axis=-1)}


bernoulli = Model(
    logpdf,
    sample,
    params={"p": unit},
    support=Domain(0.0, 1.0, closed_low=True, closed_high=True, integer=True),
    mle=mle,
    name="bernoulli",
    link_hints=LinkHints(single_peaked=True, binomial=True),
)
