"""The normal distribution of a vector."""

from functools import cache
from typing import Any

import numpy as np

from mlesim.compiler.scipy_substitutes import mahalanobis
from mlesim.compiler.special import HALF_LOG_TWO_PI
from mlesim.distributions.array_domains import covariance, vector
from mlesim.distributions.families._sized import built_in
from mlesim.distributions.model import Model


def logpdf(x: Any, mean: Any, cov: Any) -> Any:
    distance, half_log_determinant = mahalanobis(x, mean, cov)
    return -distance / 2 - half_log_determinant - len(mean) * HALF_LOG_TWO_PI


def sample(rng: np.random.Generator, size: int, mean: Any, cov: Any) -> Any:
    z, lower = rng.standard_normal((size, len(mean))).T, np.linalg.cholesky(cov)
    # Column by column, since a matrix product's last bit may depend on the size.
    deviations = [sum(row[k] * z[k] for k in range(j + 1)) for j, row in enumerate(lower)]
    return np.array([centre + own for centre, own in zip(mean, deviations, strict=True)]).T


def mle(x: Any) -> Any:
    columns = np.ascontiguousarray(np.moveaxis(x, -1, 0))
    # From the first row, so that a constant column has a variance of exactly 0.
    shifted = columns - columns[..., :1]
    offsets = shifted.mean(axis=-1, keepdims=True)
    centred, size = shifted - offsets, len(columns)
    cov = np.empty((*x.shape[:-2], size, size))
    for i, j in zip(*np.triu_indices(size), strict=True):
        cov[..., i, j] = cov[..., j, i] = (centred[i] * centred[j]).mean(axis=-1)
    return {"mean": np.moveaxis((columns[..., :1] + offsets)[..., 0], 0, -1), "cov": cov}


@cache
def multivariate_normal(d: int) -> Model:
    """Normal vectors of `d` entries, with the parameters `mean` and `cov`."""
    params = {"mean": vector(d), "cov": covariance(d)}
    model = Model(logpdf, sample, params, vector(d), mle=mle, name="multivariate_normal")
    model.single_peaked = True
    return built_in(model, d)
