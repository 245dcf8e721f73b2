"""A power-law tail that begins at scale."""

from typing import Any

import numpy as np

from mlesim.distributions.domains import positive
from mlesim.distributions.linear_programs import pareto_regression
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, shape: Any, scale: Any) -> Any:
    inside = np.log(shape) - np.log(x) - shape * (np.log(x) - np.log(scale))
    return np.where(x >= scale, inside, -np.inf)


def logsf(x: Any, shape: Any, scale: Any) -> Any:
    return -shape * np.maximum(np.log(x) - np.log(scale), 0)


def sample(rng: np.random.Generator, size: int, shape: Any, scale: Any) -> Any:
    return scale * np.exp(rng.standard_exponential(size) / shape)


def mle(x: Any) -> Any:
    scale = x.min(axis=-1)
    return {"shape": 1 / np.log(x / scale[..., None]).mean(axis=-1), "scale": scale}


pareto = Model(
    logpdf,
    sample,
    params={"shape": positive, "scale": positive},
    support=positive,
    logsf=logsf,
    mle=mle,
    name="pareto",
    link_hints=LinkHints(solver=pareto_regression),
)
