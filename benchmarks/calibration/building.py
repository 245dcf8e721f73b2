"""What estimators and defects are built from. `x` is a batch, of the shape (replicates, n)."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import stats

from mlesim import Estimate, batched
from mlesim.arrays import Bools, Floats
from mlesim.distributions import resolve
from mlesim.distributions.samples import ColumnSamples
from mlesim.inference import Fits, fit_samples

from .models import MODELS
from .records import Multiple, Theta


def literature(name: str, which: int = 0) -> tuple[Any, Theta]:
    """One of the development models, and one of its thetas."""
    return MODELS[name].model, MODELS[name].thetas[which]


@cache
def _prepared(model: Any) -> Any:
    return resolve(model).prepared()


def fit_batch(model: Any, x: Floats | dict[str, Floats]) -> Fits:
    """The built-in fits. Their `theta` and `se` have the shape (parameters, replicates)."""
    model = _prepared(model)
    columns = x if isinstance(x, dict) else model.response_format.split(x)
    return fit_samples(
        model, ColumnSamples({k: np.ascontiguousarray(v) for k, v in columns.items()})
    )


def after_fit(
    model: Any, theta: Theta, change: Callable[[Floats, Fits], Any]
) -> tuple[Any, Theta, Any]:
    """A record's first three fields, for the estimator that returns `change(x, fits)`."""
    return model, theta, batched(lambda x: change(x, fit_batch(model, x)))


def named(fits: Fits) -> dict[str, Floats]:
    return dict(zip(fits.model.params, fits.theta, strict=True))


def replaced(fits: Fits, where: Bools | bool, *values: Any) -> list[Floats]:
    """The estimates, with one value for each parameter in their place on some samples."""
    return [np.where(where, new, old) for new, old in zip(values, fits.theta, strict=True)]


def picked(x: Floats, share: float) -> Bools:
    """That share of continuous samples, at any n and theta, by a hash of the first value's bits."""
    golden_ratio = np.uint64(0x9E3779B97F4A7C15)
    return np.ascontiguousarray(x[:, 0]).view(np.uint64) * golden_ratio < share * 2.0**64


def coverage_with(se_ratio: float) -> Multiple:
    """The size of a fault that multiplies a standard error by this ratio."""
    return Multiple("coverage", 2 * stats.norm.cdf(stats.norm.ppf(0.975) * se_ratio) - 1 - 0.95)


def normal_mle(x: Floats) -> tuple[Floats, Floats]:
    return x.mean(axis=1), x.std(axis=1)


def inverse_gaussian_mle(x: Floats) -> tuple[Floats, Floats]:
    mu = x.mean(axis=1)
    return mu, 1 / ((1 / x).mean(axis=1) - 1 / mu)


def inverse_gaussian_estimate(mu: Floats, lam: Floats, n: int) -> Estimate:
    return Estimate([mu, lam], se=[np.sqrt(mu**3 / (lam * n)), lam * np.sqrt(2 / n)])


def gamma_by_moments(x: Floats) -> tuple[Floats, Floats]:
    mean, variance = x.mean(axis=1), x.var(axis=1)
    return mean**2 / variance, variance / mean
