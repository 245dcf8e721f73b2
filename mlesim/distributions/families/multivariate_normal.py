"""The normal distribution of a vector."""

from functools import cache
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler.scipy_substitutes import mahalanobis
from mlesim.compiler.special import HALF_LOG_TWO_PI
from mlesim.distributions.array_domains import covariance, vector
from mlesim.distributions.entries import entry_name
from mlesim.distributions.families._sized import built_in
from mlesim.distributions.likelihood import SumLikelihood, Summarised
from mlesim.distributions.model import Model
from mlesim.distributions.samples import ColumnSamples, Samples

#: With this many observations for each entry, their moments cost less than one pass over them.
_SUMMARISED = 16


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


class _Normal(Model):
    """Its sums over the observations cost the same at any n."""

    def likelihood(self, samples: Samples) -> SumLikelihood:
        exact = self.as_exact(samples)
        whole, size = super().likelihood(exact), self.support.shape[0]
        if self.row_constants or exact.weights is not None or exact.n < _SUMMARISED * size:
            return whole
        moments = mle(self.response_format.joined(exact.columns))
        # Free means are measured from the sample's, or a far origin would round the few points.
        origin, names = np.zeros((len(self.params), exact.count)), list(self.params)
        for k in range(size):
            if (name := entry_name("mean", (k,))) in names:
                origin[names.index(name)], moments["mean"][:, k] = moments["mean"][:, k], 0
        few = ColumnSamples(self.response_format.split(_with_moments(**moments)))
        return Summarised(whole, super().likelihood(few), origin)


def _with_moments(mean: Floats, cov: Floats) -> Floats:
    """For each sample, 2 d points with its mean and covariance."""
    spreads = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))[..., None]
    scale = np.where(spreads > 0, spreads, 1)
    values, vectors = np.linalg.eigh(np.nan_to_num(cov / scale / scale.mT))
    arms = (spreads * vectors * np.sqrt(np.maximum(values, 0) * mean.shape[1])[:, None]).mT
    return np.asarray(mean[:, None] + np.concatenate([arms, -arms], axis=1))


@cache
def multivariate_normal(d: int) -> Model:
    """Normal vectors of `d` entries, with the parameters `mean` and `cov`."""
    params = {"mean": vector(d), "cov": covariance(d)}
    model = _Normal(logpdf, sample, params, vector(d), mle=mle, name="multivariate_normal")
    model.single_peaked = True
    return built_in(model, d)
