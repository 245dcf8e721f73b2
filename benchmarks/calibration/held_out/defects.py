"""Planted defects, with sizes in the units that the development defects use."""

import numpy as np
from scipy import special

from mlesim import Estimate, Model, batched, models

from ..building import after_fit, coverage_with, named, normal_mle, picked, replaced
from ..defects.by_sample_size import small_n
from ..defects.estimates import BIASED, INEFFICIENT
from ..defects.rare import FAR_OFF, raising
from ..defects.reported import WRONG_VALUE
from ..records import Defect, Frequency, Kind, Multiple
from .estimators import frechet_by_log_moments, held_out

FRECHET, LOGIT_NORMAL = held_out("Fréchet"), held_out("logit-normal")
#: The Gumbel variate of the median, and the normal variate of the 95th percentile.
MEDIAN_VARIATE, Z_95 = -np.log(np.log(2)), special.ndtri(0.95)


def logit_normal_mle(x):
    return normal_mle(special.logit(x))


def rare(model, theta, one_in, breaks, wrong):
    """The estimates are `wrong(x, fits)` on one sample in `one_in`."""
    case = after_fit(
        model, theta, lambda x, fits: replaced(fits, picked(x, 1 / one_in), *wrong(x, fits))
    )
    return Defect(*case, Kind.RARE, breaks, Frequency(1 / one_in))


def gumbel_by_moments(x):
    scale = np.sqrt(6) * x.std(axis=1) / np.pi
    return x.mean(axis=1) - np.euler_gamma * scale, scale


def capped_when_large(x):
    cap = np.quantile(x, 0.98, axis=1, keepdims=True) if x.shape[1] > 5000 else np.inf
    return 1 / np.minimum(x, cap).mean(axis=1)


def frechet_median_size(alpha, scale):
    """The log of the median is a Gumbel quantile, whose bound gives u."""
    spread = np.sqrt(1 + 6 * ((1 - np.euler_gamma + MEDIAN_VARIATE) / np.pi) ** 2) / alpha
    return Multiple("unbiasedness", np.expm1(-MEDIAN_VARIATE / alpha) / spread)


def percentile(mu, sigma):
    return special.expit(mu + Z_95 * sigma)


def two_sided_percentile(x):
    mu, sigma = logit_normal_mle(x)
    return {"mu": mu, "sigma": sigma, "percentile": special.expit(mu + 1.96 * sigma)}


def percentile_size(mu, sigma):
    """u is at most what the delta method gives."""
    true = percentile(mu, sigma)
    u = true * (1 - true) * sigma * np.sqrt(1 + Z_95**2 / 2)
    return Multiple("unbiasedness", (special.expit(mu + 1.96 * sigma) - true) / u)


def with_se(model, theta, se, ratio):
    """`se(n, fits)` is reported, which for some parameter is `ratio` times the right one."""
    case = after_fit(model, theta, lambda x, fits: Estimate(fits.theta, se=se(x.shape[1], fits)))
    return Defect(*case, Kind.STANDARD_ERRORS, "coverage", coverage_with(ratio))


def with_sampler_at(name, wrong, bias):
    """The sampler draws at the values `wrong(theta)`, which gives the bias."""
    model, theta = held_out(name)

    def sample(rng, size, **values):
        return model.sample(rng, size, **values | wrong(values))

    faulty = Model(model.logpdf, sample, model.params, model.support)
    return Defect(faulty, theta, None, Kind.MODEL, "model", Multiple("unbiasedness", bias))


DEFECTS = {
    "Chen left at (1, 1), 1 in 150": rare(
        *held_out("Chen", 1), 150, FAR_OFF, lambda x, fits: (1, 1)
    ),
    "Fréchet falls back on the log moments, 1 in 250": rare(
        *FRECHET, 250, "maximum", lambda x, fits: frechet_by_log_moments(x)
    ),
    "projected normal points the opposite way, 1 in 400": rare(
        *held_out("projected normal"), 400, FAR_OFF, lambda x, fits: -fits.theta
    ),
    "Weibull left at the exponential fit, 1 in 300": rare(
        "weibull", {"shape": 1.7, "scale": 900}, 300, FAR_OFF, lambda x, fits: (1, x.mean(axis=1))
    ),
    # A total of S loses about 1 / (8 S) in log-likelihood: 0.01 at n = 14, against 0.001.
    "half a count added under n = 15": small_n(
        "poisson",
        {"rate": 0.8},
        batched(lambda x: (x.sum(axis=1) + 0.5 * (x.shape[1] < 15)) / x.shape[1]),
    ),
    # Proportions near 0.007 grow by 1 / (2 n), which more than doubles them.
    "proportions squeezed towards 1/2 under n = 60": small_n(
        *held_out("logit-normal", 1),
        batched(lambda x: logit_normal_mle(x + (0.5 - x) * (x.shape[1] < 60) / x.shape[1])),
    ),
    "Gumbel by moments under n = 25": small_n(
        *after_fit(
            "gumbel",
            {"loc": 32, "scale": 4},
            lambda x, fits: replaced(fits, x.shape[1] < 25, *gumbel_by_moments(x)),
        )
    ),
    "every second value dropped over n = 20,000": Defect(
        *LOGIT_NORMAL,
        batched(lambda x: logit_normal_mle(x[:, ::2] if x.shape[1] > 20_000 else x)),
        Kind.LARGE_N,
        INEFFICIENT,
        Multiple("efficiency", 1),
    ),
    # The capped values have 0.98 times the mean.
    "capped at the 98th percentile over n = 5,000": Defect(
        "exponential",
        {"rate": 0.004},
        batched(capped_when_large),
        Kind.LARGE_N,
        BIASED,
        Multiple("unbiasedness", 1 / 0.98 - 1),
    ),
    # Over alpha^2, the variance is (kurtosis - 1) / 4 = 1.1, and the bound is 6 / pi^2.
    "Fréchet's iterations skipped over n = 15,000": Defect(
        *after_fit(
            *FRECHET,
            lambda x, fits: replaced(fits, x.shape[1] > 15_000, *frechet_by_log_moments(x)),
        ),
        Kind.LARGE_N,
        INEFFICIENT,
        Multiple("efficiency", 1.1 * np.pi**2 / 6 - 1),
    ),
    "Fréchet scale reported as the median": Defect(
        *after_fit(
            FRECHET[0].derive(median=lambda alpha, scale: scale / np.log(2) ** (1 / alpha)),
            FRECHET[1],
            lambda x, fits: named(fits) | {"median": fits.theta[1]},
        ),
        Kind.DERIVED,
        WRONG_VALUE,
        frechet_median_size(**FRECHET[1]),
    ),
    "95th percentile taken at 1.96": Defect(
        LOGIT_NORMAL[0].derive(percentile=percentile),
        LOGIT_NORMAL[1],
        batched(two_sided_percentile),
        Kind.DERIVED,
        WRONG_VALUE,
        percentile_size(**LOGIT_NORMAL[1]),
    ),
    # With p = exp(-rate), the variance is p (1 - p), and the bound is rate p^2.
    "chance of no event read from the share of zeros": Defect(
        models.poisson.derive(none=lambda rate: np.exp(-rate)),
        {"rate": 0.5},
        batched(lambda x: {"rate": x.mean(axis=1), "none": (x == 0).mean(axis=1)}),
        Kind.DERIVED,
        "efficiency",
        Multiple("efficiency", special.exprel(0.5) - 1),
    ),
    # The bound is 6 alpha^2 / pi^2.
    "Fréchet index given Hill's standard error": with_se(
        *FRECHET, lambda n, fits: [fits.theta[0] / np.sqrt(n), fits.se[1]], np.pi / np.sqrt(6)
    ),
    # The bound is 3 scale^2.
    "logistic scale taken as the standard deviation": with_se(
        "logistic",
        {"loc": 12, "scale": 0.4},
        lambda n, fits: [fits.theta[1] / np.sqrt(n), fits.se[1]],
        1 / np.sqrt(3),
    ),
    # The ratio is that at n = 100, and falls from there.
    "Chen's standard errors divided by the root of n twice": with_se(
        *held_out("Chen"), lambda n, fits: fits.se / np.sqrt(n), 1 / 10
    ),
    "logit-normal raises, 1 in 250": Defect(
        *LOGIT_NORMAL,
        raising(logit_normal_mle, lambda x: picked(x, 1 / 250)),
        Kind.FAILURE,
        "maximum",
        Frequency(1 / 250),
    ),
    "gamma returns NaN for its scale alone, 1 in 350": Defect(
        *after_fit(
            "gamma",
            {"shape": 0.7, "scale": 12},
            lambda x, fits: replaced(fits, picked(x, 1 / 350), fits.theta[0], np.nan),
        ),
        Kind.FAILURE,
        "maximum",
        Frequency(1 / 350),
    ),
    "Poisson raises without a zero, 1 in 4 at n = 10": Defect(
        "poisson",
        {"rate": 2},
        raising(lambda x: x.mean(axis=1), lambda x: x.min(axis=1) > 0),
        Kind.FAILURE,
        "maximum",
        Frequency((1 - np.exp(-2)) ** 10),
    ),
    "Voigt sampler takes the half width for the full width": with_sampler_at(
        "Voigt", lambda theta: {"gamma": theta["gamma"] / 2}, 0.5
    ),
    # The share of ones is 0.3, so u is at most 0.3.
    "inflated zeros and ones swapped in the sampler": with_sampler_at(
        "zero-and-one-inflated Poisson", lambda theta: {"ones": 1 - theta["ones"]}, 0.4 / 0.3
    ),
    # The mass is the scale, which is 40.
    "Fréchet density without its factor 1 / scale": Defect(
        Model(
            lambda x, alpha, scale: FRECHET[0].logpdf(x, alpha, scale) + np.log(scale),
            FRECHET[0].sample,
            FRECHET[0].params,
            FRECHET[0].support,
        ),
        FRECHET[1],
        None,
        Kind.MODEL,
        "model",
        Frequency(1),
    ),
}
