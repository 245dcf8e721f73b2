"""Excesses over a high threshold. A positive shape gives a heavy tail."""

from typing import Any

import numpy as np

from mlesim.compiler.special import log1p_ratio
from mlesim.distributions.domains import nonnegative, positive, real
from mlesim.distributions.families._summaries import quantiles
from mlesim.distributions.model import Model


def bent(y: Any, shape: Any) -> Any:
    """(exp(shape y) - 1) / shape, which is y at shape 0."""
    shape = np.where(np.abs(shape) < 1e-100, 1e-100, shape)
    return np.expm1(shape * y) / shape


def logpdf(x: Any, scale: Any, shape: Any) -> Any:
    z = x / scale
    y = z * log1p_ratio(shape * z)  # log(1 + shape z) / shape, a standard exponential variable
    return np.where(shape * z > -1, -(1 + shape) * y - np.log(scale), -np.inf)


def logsf(x: Any, scale: Any, shape: Any) -> Any:
    z = x / scale
    return np.where(shape * z > -1, -z * log1p_ratio(shape * z), -np.inf)


def sample(rng: np.random.Generator, size: int, scale: Any, shape: Any) -> Any:
    return scale * bent(rng.standard_exponential(size), shape)


def start(x: Any) -> Any:
    # The upper quartile is 1 + 2**shape times the median.
    median, high, most = quantiles(x, (0.5, 0.75, 1))
    shape = np.clip(np.log2(high / median - 1) / 2, -0.4, 2)  # Halved, since it is noisy.
    scale = median / np.log(2) / 2 ** (shape / 2)
    return {"scale": scale, "shape": np.maximum(shape, -0.7 * scale / most)}


generalized_pareto = Model(
    logpdf,
    sample,
    params={"scale": positive, "shape": real},
    support=nonnegative,
    logsf=logsf,
    start=start,
    name="generalized_pareto",
)
