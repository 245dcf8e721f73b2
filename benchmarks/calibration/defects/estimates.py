"""Faults in the estimates on every sample."""

import numpy as np
from scipy import special, stats

from mlesim import batched, censored, models

from ..building import after_fit, fit_batch, gamma_by_moments, literature, named
from ..records import Defect, Kind, Multiple

GAMMA = "gamma", {"shape": 2, "scale": 3}
UNIT_NORMAL = models.normal.fix(sigma=1)
#: A share 1 - exp(-2) of these lifetimes is observed.
CENSORED_EXPONENTIAL = censored("exponential"), {"rate": 0.02, "at": 100}
KUMARASWAMY = literature("Kumaraswamy")

BIASED = "maximum consistency unbiasedness"
INEFFICIENT = "maximum efficiency"


def hodges(x):
    mean = x.mean(axis=1)
    return mean * (abs(mean) > x.shape[1] ** -0.25)


DEFECTS = {
    "Burr scale 2% high": Defect(
        *after_fit(*literature("Burr XII"), lambda x, fits: fits.theta * [[1], [1], [1.02]]),
        Kind.EVERY_SAMPLE,
        BIASED,
        Multiple("unbiasedness", 0.02),
    ),
    "exponential rate 1.1% high": Defect(
        "exponential",
        {"rate": 2},
        batched(lambda x: 1.011 / x.mean(axis=1)),
        Kind.EVERY_SAMPLE,
        BIASED,
        Multiple("unbiasedness", 0.011),
    ),
    "1e-8 added to a denominator of 1e-7": Defect(
        "exponential",
        {"rate": 1e7},
        batched(lambda x: 1 / (x.mean(axis=1) + 1e-8)),
        Kind.EVERY_SAMPLE,
        BIASED,
        Multiple("unbiasedness", 1 / 1.1 - 1),
    ),
    "Student t's 4 degrees of freedom clipped at 4.2": Defect(
        *after_fit(
            *literature("Student t"),
            lambda x, fits: named(fits) | {"nu": np.maximum(fits.theta[0], 4.2)},
        ),
        Kind.EVERY_SAMPLE,
        BIASED,
        Multiple("unbiasedness", 0.2 / 4),
    ),
    # The mean is rate / (1 - exp(-rate)), and u is at most the rate, which is 2.
    "truncation at zero ignored": Defect(
        *literature("zero-truncated Poisson"),
        batched(lambda x: x.mean(axis=1)),
        Kind.EVERY_SAMPLE,
        BIASED,
        Multiple("unbiasedness", 1 / np.expm1(2)),
    ),
    "censored times counted as events": Defect(
        *CENSORED_EXPONENTIAL,
        batched(lambda data: 1 / data["time"].mean(axis=1)),
        Kind.EVERY_SAMPLE,
        BIASED,
        Multiple("unbiasedness", 1 / np.expm1(2)),
    ),
    "last 5% of the data dropped": Defect(
        *KUMARASWAMY,
        batched(lambda x: fit_batch(KUMARASWAMY[0], x[:, : round(0.95 * x.shape[1])]).theta),
        Kind.EVERY_SAMPLE,
        INEFFICIENT,
        Multiple("efficiency", 1 / 0.95 - 1),
    ),
    # For the shape k the variance is 2 k (k + 1), and the bound k / (k trigamma(k) - 1).
    "gamma by moments": Defect(
        *GAMMA,
        batched(gamma_by_moments),
        Kind.EVERY_SAMPLE,
        INEFFICIENT,
        Multiple("efficiency", 6 * (2 * special.polygamma(1, 2) - 1) - 1),
    ),
    # The error vanishes, so the remainder has the whole variance of the efficient error.
    "Hodges' estimator": Defect(
        UNIT_NORMAL,
        {"mu": 0},
        batched(hodges),
        Kind.EVERY_SAMPLE,
        INEFFICIENT,
        Multiple("efficiency", 1),
    ),
    # The distribution functions are compared after a blur of 0.2 standard deviations.
    "bias of half a standard error": Defect(
        UNIT_NORMAL,
        {"mu": 1},
        batched(lambda x: x.mean(axis=1) + 0.5 / np.sqrt(x.shape[1])),
        Kind.EVERY_SAMPLE,
        "maximum normality",
        Multiple("normality", 2 * stats.norm.cdf(0.25 / np.hypot(1, 0.2)) - 1),
    ),
}
