"""Faults in what is reported beside correct estimates: derived quantities and standard errors."""

import numpy as np
from scipy import stats

from mlesim import Estimate, batched, models

from ..building import after_fit, coverage_with, literature, named, normal_mle
from ..records import Defect, Kind, Multiple
from .estimates import CENSORED_EXPONENTIAL

WRONG_VALUE = "consistency unbiasedness"

BURR, BURR_THETA = literature("Burr XII")
#: The reduced Gumbel variate of the level that is passed once in 10 years.
TEN_YEARS = -np.log(-np.log(0.9))


def burr_median(c, k, scale):
    return scale * (2 ** (1 / k) - 1) ** (1 / c)


def burr_median_size():
    """u is at most the sample median's standard deviation, 1 / (2 f(median))."""
    c, k, scale = BURR_THETA.values()
    median = burr_median(c, k, scale)
    density = stats.burr12.pdf(median, c, k, scale=scale)
    return Multiple("unbiasedness", (burr_median(k, c, scale) - median) * 2 * density)


def lognormal_mean_as_median(x):
    mu, sigma = normal_mle(np.log(x))
    return {"mu": mu, "sigma": sigma, "mean": np.exp(mu)}


def wrong_se(name, which, se, ratio):
    """`se(x, fits)` is reported, which for some parameter tends to `ratio` times the right one."""
    case = after_fit(*literature(name, which), lambda x, fits: Estimate(fits.theta, se=se(x, fits)))
    return Defect(*case, Kind.STANDARD_ERRORS, "coverage", coverage_with(ratio))


def from_diagonal(x, fits):
    return fits.se * np.sqrt(1 - (fits.covariance[0, 1] / fits.se.prod(axis=0)) ** 2)


def one_sided_quantile(x, fits):
    limits = zip(fits.theta - 1.645 * fits.se, fits.theta + 1.645 * fits.se, strict=True)
    return Estimate(named(fits), interval=dict(zip(fits.model.params, limits, strict=True)))


def rows_counted_as_events(data):
    rate = data["event"].sum(axis=1) / data["time"].sum(axis=1)
    return Estimate({"rate": rate}, se={"rate": rate / np.sqrt(data["time"].shape[1])})


def variance_se_without_factor(x):
    """The delta method's factor for sigma squared is 2 sigma, not sigma."""
    n, (mu, sigma) = x.shape[1], normal_mle(x)
    sigma_se = sigma / np.sqrt(2 * n)
    return Estimate(
        {"mu": mu, "sigma": sigma, "variance": sigma**2},
        se={"mu": sigma / np.sqrt(n), "sigma": sigma_se, "variance": sigma * sigma_se},
    )


DEFECTS = {
    # u is the mean times the square root of sigma^2 + sigma^4 / 2.
    "lognormal mean reported as exp(mu)": Defect(
        models.lognormal.derive(mean=lambda mu, sigma: np.exp(mu + sigma**2 / 2)),
        {"mu": 3, "sigma": 0.2},
        batched(lognormal_mean_as_median),
        Kind.DERIVED,
        WRONG_VALUE,
        Multiple("unbiasedness", np.expm1(-0.02) / np.sqrt(0.2**2 + 0.2**4 / 2)),
    ),
    "Burr median with the shapes swapped": Defect(
        *after_fit(
            BURR.derive(median=burr_median),
            BURR_THETA,
            lambda x, fits: named(fits) | {"median": burr_median(*fits.theta[[1, 0, 2]])},
        ),
        Kind.DERIVED,
        WRONG_VALUE,
        burr_median_size(),
    ),
    # In units of the scale, u^2 is 1 + 6 (1 - Euler's constant + y)^2 / pi^2 at the variate y.
    "10-year level by the approximation log(10)": Defect(
        *after_fit(
            models.gumbel.derive(level=lambda loc, scale: loc + scale * TEN_YEARS),
            {"loc": 1400, "scale": 600},
            lambda x, fits: named(fits) | {"level": fits.theta[0] + fits.theta[1] * np.log(10)},
        ),
        Kind.DERIVED,
        WRONG_VALUE,
        Multiple(
            "unbiasedness",
            (np.log(10) - TEN_YEARS)
            / np.sqrt(1 + 6 * ((1 - np.euler_gamma + TEN_YEARS) / np.pi) ** 2),
        ),
    ),
    # The sample median has the variance 1 / rate^2, and the bound is (log(2) / rate)^2.
    "half-life read from the sample median": Defect(
        models.exponential.derive(half_life=lambda rate: np.log(2) / rate),
        {"rate": 0.3},
        batched(lambda x: {"rate": 1 / x.mean(axis=1), "half_life": np.median(x, axis=1)}),
        Kind.DERIVED,
        "efficiency",
        Multiple("efficiency", 1 / np.log(2) ** 2 - 1),
    ),
    "delta method without its factor 2": Defect(
        models.normal.derive(variance=lambda sigma: sigma**2),
        {"mu": 100, "sigma": 15},
        batched(variance_se_without_factor),
        Kind.DERIVED,
        "coverage",
        coverage_with(1 / 2),
    ),
    "Hessian of the deviance": wrong_se(
        "Johnson SU", 1, lambda x, fits: fits.se / np.sqrt(2), 1 / np.sqrt(2)
    ),
    "standard errors 12% too small": wrong_se(
        "Birnbaum-Saunders", 1, lambda x, fits: 0.88 * fits.se, 0.88
    ),
    # The estimates have the squared correlation 1 - 1 / (alpha + 1)^2, and alpha is 0.8.
    "Lomax information taken as diagonal": wrong_se("Lomax", 2, from_diagonal, 1 / 1.8),
    # The shape a is 6.
    "standard errors left on the log scale": wrong_se(
        "Kumaraswamy", 2, lambda x, fits: fits.se / fits.theta, 1 / 6
    ),
    "1.645 standard errors for a 95% interval": Defect(
        *after_fit(*literature("Burr XII", 2), one_sided_quantile),
        Kind.STANDARD_ERRORS,
        "coverage",
        coverage_with(1.645 / stats.norm.ppf(0.975)),
    ),
    "censored rows counted in the information": Defect(
        CENSORED_EXPONENTIAL[0],
        {"rate": 0.005, "at": 100},
        batched(rows_counted_as_events),
        Kind.STANDARD_ERRORS,
        "coverage",
        coverage_with(np.sqrt(-np.expm1(-0.5))),
    ),
}
