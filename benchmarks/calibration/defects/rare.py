"""Faults on a share of the samples: wrong estimates, exceptions and NaN."""

import numpy as np
from scipy import stats

from mlesim import batched

from ..building import after_fit, inverse_gaussian_mle, literature, normal_mle, picked, replaced
from ..records import Defect, Frequency, Kind

NORMAL = "normal", {"mu": 20, "sigma": 3}
INVERSE_GAUSSIAN = literature("inverse Gaussian", 1)

#: An error that does not shrink with n makes n times the variance grow, however rare it is.
FAR_OFF = "maximum efficiency"


def without_outlier(x):
    """Deletes the farthest value where Grubbs' test rejects at 1%."""
    n, (mean, sd) = x.shape[1], normal_mle(x)
    if n < 3:
        return mean, sd
    t = stats.t.isf(0.01 / (2 * n), n - 2)
    distance = abs(x - mean[:, None])
    kept = distance <= (sd * t * np.sqrt((n - 1) / (n - 2 + t**2)))[:, None]
    return x.mean(axis=1, where=kept), x.std(axis=1, where=kept)


def after_drift_test(x):
    """Keeps only the later half where a t-test at 0.5% says that the halves differ."""
    half = x.shape[1] // 2
    if half < 2:
        return normal_mle(x)
    drifts = stats.ttest_ind(x[:, :half], x[:, half:], axis=1).pvalue < 0.005
    return tuple(np.where(drifts, normal_mle(x[:, half:]), normal_mle(x)))


def ex_gaussian_start(x):
    """A common start, which gives the exponential part 0.8 of the standard deviation."""
    mean, sd = normal_mle(x)
    return mean - 0.8 * sd, 0.6 * sd, 0.8 * sd


def raising(estimator, where):
    def fit(x):
        if np.any(where(x)):
            raise RuntimeError("the optimiser did not converge")
        return estimator(x)

    return batched(fit)


DEFECTS = {
    "outlier deleted by Grubbs' test, 1 in 100": Defect(
        *NORMAL, batched(without_outlier), Kind.RARE, "maximum", Frequency(1 / 100)
    ),
    "half dropped after a test for drift, 1 in 200": Defect(
        *NORMAL, batched(after_drift_test), Kind.RARE, "maximum", Frequency(1 / 200)
    ),
    "Birnbaum-Saunders left at (1, 1), 1 in 100": Defect(
        *after_fit(
            *literature("Birnbaum-Saunders", 1),
            lambda x, fits: replaced(fits, picked(x, 1 / 100), 1, 1),
        ),
        Kind.RARE,
        FAR_OFF + " consistency",
        Frequency(1 / 100),
    ),
    "Burr stopped a standard error short, 1 in 200": Defect(
        *after_fit(
            *literature("Burr XII", 2),
            lambda x, fits: replaced(
                fits, picked(x, 1 / 200), *fits.theta * np.exp(-fits.se / fits.theta)
            ),
        ),
        Kind.RARE,
        "maximum",
        Frequency(1 / 200),
    ),
    "ex-Gaussian left at its start, 1 in 300": Defect(
        *after_fit(
            *literature("ex-Gaussian", 1),
            lambda x, fits: replaced(fits, picked(x, 1 / 300), *ex_gaussian_start(x)),
        ),
        Kind.RARE,
        FAR_OFF,
        Frequency(1 / 300),
    ),
    # The normal fit is a stationary point of every skew-normal likelihood.
    "skew-normal stuck at the normal fit, 1 in 400": Defect(
        *after_fit(
            *literature("skew-normal"),
            lambda x, fits: replaced(fits, picked(x, 1 / 400), *normal_mle(x), 0),
        ),
        Kind.RARE,
        FAR_OFF,
        Frequency(1 / 400),
    ),
    "Kumaraswamy returns NaN, 1 in 50": Defect(
        *after_fit(
            *literature("Kumaraswamy"),
            lambda x, fits: replaced(fits, picked(x, 1 / 50), np.nan, np.nan),
        ),
        Kind.FAILURE,
        "maximum consistency",
        Frequency(1 / 50),
    ),
    "inverse Gaussian raises, 1 in 300": Defect(
        *INVERSE_GAUSSIAN,
        raising(inverse_gaussian_mle, lambda x: picked(x, 1 / 300)),
        Kind.FAILURE,
        "maximum",
        Frequency(1 / 300),
    ),
    "raises on half of the samples under n = 30": Defect(
        *NORMAL,
        raising(normal_mle, lambda x: picked(x, 1 / 2) & (x.shape[1] < 30)),
        Kind.FAILURE,
        "maximum",
        Frequency(1 / 2),
    ),
    "inverse Gaussian left at (1, 1), 1 in 1,000": Defect(
        *INVERSE_GAUSSIAN,
        batched(lambda x: tuple(np.where(picked(x, 1 / 1000), 1, inverse_gaussian_mle(x)))),
        Kind.ONE_IN_A_THOUSAND,
        "maximum",
        Frequency(1 / 1000),
    ),
    "normal raises, 1 in 1,000": Defect(
        *NORMAL,
        raising(normal_mle, lambda x: picked(x, 1 / 1000)),
        Kind.ONE_IN_A_THOUSAND,
        "maximum",
        Frequency(1 / 1000),
    ),
}
