"""Faults that show only on small samples, or only on large ones."""

import numpy as np

from mlesim import batched

from ..building import (
    after_fit,
    coverage_with,
    fit_batch,
    gamma_by_moments,
    inverse_gaussian_estimate,
    inverse_gaussian_mle,
    literature,
    normal_mle,
    replaced,
)
from ..records import Defect, Frequency, Kind, Multiple
from .estimates import BIASED, GAMMA, UNIT_NORMAL

LOMAX = literature("Lomax", 1)


def small_n(model, theta, estimator):
    """Every sample in the range gets another estimate than the MLE, and the limits are intact."""
    return Defect(model, theta, estimator, Kind.SMALL_N, "maximum", Frequency(1))


def lognormal_by_product(x):
    """The product overflows once n mu passes 709.8."""
    mu = np.log(x.prod(axis=1)) / x.shape[1]
    return mu, np.log(x).std(axis=1)


def binned_when_large(x):
    return 1 / (np.floor(x / 0.05) * 0.05 if x.shape[1] > 10_000 else x).mean(axis=1)


DEFECTS = {
    "divisor n - 1 under n = 30": small_n(
        "normal",
        {"mu": 1, "sigma": 2},
        batched(lambda x: (x.mean(axis=1), x.std(axis=1, ddof=int(x.shape[1] < 30)))),
    ),
    "first observation alone up to n = 100": small_n(
        UNIT_NORMAL, {"mu": 1}, batched(lambda x: x[:, 0] if x.shape[1] <= 100 else x.mean(axis=1))
    ),
    "gamma by moments under n = 20": small_n(
        *after_fit(*GAMMA, lambda x, fits: replaced(fits, x.shape[1] < 20, *gamma_by_moments(x)))
    ),
    "Student t taken as normal under n = 50": small_n(
        *after_fit(
            *literature("Student t", 1),
            lambda x, fits: replaced(fits, x.shape[1] < 50, 100, *normal_mle(x)),
        )
    ),
    "negative binomial taken as geometric under n = 40": small_n(
        *after_fit(
            *literature("negative binomial"),
            lambda x, fits: replaced(fits, x.shape[1] < 40, x.mean(axis=1), 1),
        )
    ),
    # The sizes below are those at n = 102,400.
    "Lomax fitted to at most 5,000 observations": Defect(
        *LOMAX,
        batched(lambda x: fit_batch(LOMAX[0], x[:, :5000]).theta),
        Kind.LARGE_N,
        "maximum consistency efficiency",
        Multiple("efficiency", 102_400 / 5000 - 1),
    ),
    "product overflows from about n = 3,500": Defect(
        "lognormal",
        {"mu": 0.2, "sigma": 0.5},
        batched(lognormal_by_product),
        Kind.LARGE_N,
        "maximum consistency",
        Frequency(1),
    ),
    # The sum wraps to under 65,536, so the rate is under 0.64. u is the square root of 3.
    "counts summed in 16 bits, which wrap from about n = 22,000": Defect(
        "poisson",
        {"rate": 3},
        batched(lambda x: x.astype(np.uint16).sum(axis=1, dtype=np.uint16) / x.shape[1]),
        Kind.LARGE_N,
        BIASED,
        Multiple("unbiasedness", (3 - 0.64) / np.sqrt(3)),
    ),
    # The left ends of bins of width h have the mean h / (exp(rate h) - 1).
    "binned by left ends over n = 10,000": Defect(
        "exponential",
        {"rate": 1},
        batched(binned_when_large),
        Kind.LARGE_N,
        BIASED,
        Multiple("unbiasedness", np.expm1(0.05) / 0.05 - 1),
    ),
    "standard errors from at most 8,000 observations": Defect(
        *literature("inverse Gaussian"),
        batched(
            lambda x: inverse_gaussian_estimate(*inverse_gaussian_mle(x), min(x.shape[1], 8000))
        ),
        Kind.LARGE_N,
        "coverage",
        coverage_with(np.sqrt(102_400 / 8000)),
    ),
}
