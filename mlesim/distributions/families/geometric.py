"""The number of trials up to and including the first success."""

from typing import Any

import numpy as np

from mlesim.calculus.special import seam
from mlesim.distributions.domains import Domain, positive_counts
from mlesim.distributions.model import Model


def logpdf(x: Any, p: Any) -> Any:
    return np.log(p) + seam(x > 1, (x - 1) * np.log1p(-p), 0.0)


def logsf(x: Any, p: Any) -> Any:
    return x * np.log1p(-p)


def sample(rng: np.random.Generator, size: int, p: Any) -> Any:
    return np.floor(rng.standard_exponential(size) / -np.log1p(-p)) + 1


def mle(x: Any) -> Any:
    return {"p": 1 / x.mean(axis=-1)}


geometric = Model(
    logpdf,
    sample,
    params={"p": Domain(0.0, 1.0, closed_high=True)},
    support=positive_counts,
    logsf=logsf,
    mle=mle,
    name="geometric",
)
