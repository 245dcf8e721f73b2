"""An overdispersed count, with variance mean + mean**2 / size."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import poisson_log_mass, stirling_error, tangent_gap
from mlesim.distributions.domains import counts, positive
from mlesim.distributions.model import Model


def logpdf(x: Any, mean: Any, size: Any) -> Any:
    # A Poisson term, and corrections that each vanish as size grows, so that nothing cancels.
    ratio = (x + size) / (mean + size)
    gap = size * tangent_gap(ratio) - 0.5 * np.log1p(x / size)
    errors = stirling_error(x + size) - stirling_error(size)
    return poisson_log_mass(x, ratio * mean) + (gap + errors)


def logsf(x: Any, mean: Any, size: Any) -> Any:
    return np.log(special.betainc(x + 1, size, mean / (mean + size)))


def logcdf(x: Any, mean: Any, size: Any) -> Any:
    return np.log(special.betainc(size, x + 1, size / (mean + size)))


def sample(rng: np.random.Generator, count: int, mean: Any, size: Any) -> Any:
    return rng.poisson(rng.standard_gamma(size, count) * (mean / size))


def start(x: Any) -> Any:
    mean = x.mean(axis=-1)
    return {"mean": mean, "size": mean**2 / np.maximum(x.var(axis=-1) - mean, mean / 100)}


negative_binomial = Model(
    logpdf,
    sample,
    params={"mean": positive, "size": positive},
    support=counts,
    start=start,
    logsf=logsf,
    logcdf=logcdf,
    name="negative_binomial",
)
