"""Slips that people make with such models. A batch with several columns is a dict of them."""

import numpy as np
from scipy import stats

from mlesim import Estimate, Model, batched, censored, models, truncated, zero_inflated

from ..building import after_fit, coverage_with, named, picked, replaced
from ..records import Defect, Frequency, Kind, Multiple
from . import combined, regressions, vectors

CASES = combined.MODELS | vectors.MODELS | regressions.MODELS
ALWAYS = Frequency(1)


def case(name):
    return CASES[name].model, CASES[name].thetas[0]


def with_sampler(name, sample):
    model, theta = case(name)
    wrong = Model(model.logpdf, sample, model.arguments_declared, model.support)
    return Defect(wrong, theta, None, Kind.MODEL, "model", ALWAYS)


def three_steps_of_em(x):
    upper = 1.0 * (x > np.median(x, axis=1, keepdims=True))
    shares = np.array([1 - upper, upper])
    for _ in range(3):
        weight = shares.mean(axis=2, keepdims=True)
        mu = (shares * x).mean(axis=2, keepdims=True) / weight
        sigma = np.sqrt((shares * (x - mu) ** 2).mean(axis=2, keepdims=True) / weight)
        parts = weight * stats.norm.pdf(x, mu, sigma)
        shares = parts / parts.sum(axis=0)
    return [values[:, 0] for values in (weight[0], mu[0], sigma[0], mu[1], sigma[1])]


def one_normal_at_times(x, fits):
    mean, sd = x.mean(axis=1), x.std(axis=1)
    return replaced(fits, picked(x, 1 / 100), 0.5, mean, sd, mean, sd)


def errors_left_unsorted(x, fits):
    return Estimate(fits.theta, se=fits.se[[0, 3, 4, 1, 2]])


def stopped_exponential(count, count_in_se):
    def estimator(data):
        counts = {"failures": data["event"].sum(axis=1), "units": data["event"].shape[1]}
        rate = counts[count] / data["time"].sum(axis=1)
        return Estimate({"rate": rate}, se={"rate": rate / np.sqrt(counts[count_in_se])})

    return censored("exponential", stop_share=0.6), {"rate": 2}, batched(estimator)


def entry_ignored(data):
    return data["event"].sum(axis=1) / data["time"].sum(axis=1)


def margins_first(x, fits):
    return named(fits) | {"rate1": 1 / x[..., 0].mean(axis=1), "rate2": 1 / x[..., 1].mean(axis=1)}


def bernstein(x):
    o, a, b = ((x == group).mean(axis=1) for group in range(3))
    return 1 - np.sqrt(o + b), 1 - np.sqrt(o + a)


def slope(x, y):
    centred = x - x.mean(axis=1, keepdims=True)
    return (centred * y).sum(axis=1) / (centred**2).sum(axis=1)


MIXTURE = case("mixture of two normals")

DEFECTS = {
    "mixture by three steps of EM": Defect(
        *MIXTURE, batched(three_steps_of_em), Kind.EVERY_SAMPLE, "maximum consistency", ALWAYS
    ),
    "mixture that collapses to one normal on 1 sample in 100": Defect(
        *after_fit(*MIXTURE, one_normal_at_times), Kind.RARE, "maximum", Frequency(1 / 100)
    ),
    "mixture with each component's standard errors given to the other": Defect(
        *after_fit(*MIXTURE, errors_left_unsorted), Kind.STANDARD_ERRORS, "coverage", ALWAYS
    ),
    "censored mixture with its weight 3% high": Defect(
        *after_fit(
            *case("censored mixture of early failures and wear"),
            lambda _, fits: [1.03 * fits.theta[0], *fits.theta[1:]],
        ),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        Multiple("unbiasedness", 0.03),
    ),
    "every censored unit taken as cured": Defect(
        *case("Weibull cure model"),
        batched(lambda data: {"cured": 1 - data["event"].mean(axis=1)}),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        ALWAYS,
    ),
    "delayed entry ignored": Defect(
        censored(truncated("exponential", low=[0.0, 0.1, 0.2]), at=3),
        {"rate": 1},
        batched(entry_ignored),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        # The mean time at risk is under 1, and 0.1 is added to it.
        Multiple("unbiasedness", 1 - 1 / 1.1),
    ),
    "Type II rate from all the units": Defect(
        *stopped_exponential("units", "failures"),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        Multiple("unbiasedness", 1 / 0.6 - 1),
    ),
    "Type II standard error from all the units": Defect(
        *stopped_exponential("failures", "units"),
        Kind.STANDARD_ERRORS,
        "coverage",
        coverage_with(0.6**0.5),
    ),
    "mean of a zero-truncated Poisson taken as its rate": Defect(
        truncated("poisson", low=1),
        {"rate": 4},
        batched(lambda x: x.mean(axis=1)),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        Multiple("unbiasedness", 1 / np.expm1(4)),
    ),
    "every zero taken as an extra one": Defect(
        zero_inflated("poisson"),
        {"rate": 4, "zero": 0.3},
        batched(lambda x: {"zero": (x == 0).mean(axis=1)}),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        Multiple("unbiasedness", 0.7 * np.exp(-4) / 0.3),
    ),
    "size reported as the dispersion": Defect(
        *after_fit(
            *case("negative binomial by its dispersion"),
            lambda _, fits: [fits.theta[0], 1 / fits.theta[1]],
        ),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        Multiple("unbiasedness", 3),
    ),
    "copula's margins fitted alone": Defect(
        *after_fit(*case("Clayton copula with exponential margins"), margins_first),
        Kind.EVERY_SAMPLE,
        "maximum",
        ALWAYS,
    ),
    "copula sampler given the frailty's shape": with_sampler(
        "Clayton copula with exponential margins",
        lambda rng, size, rate1, rate2, delta: vectors.clayton_sample(
            rng, size, rate1, rate2, 1 / delta
        ),
    ),
    "bivariate t sampler with a divisor for each entry": with_sampler(
        "bivariate t", lambda rng, size, loc, shape: vectors.t_sample(rng, size, loc, shape, 2)
    ),
    "bivariate normal with its covariance 5% shrunk": Defect(
        *after_fit(
            models.multivariate_normal(2),
            {"mean": [0, 1], "cov": vectors.pair(1, 2, 1)},
            lambda _, fits: named(fits) | {"cov[0,1]": 0.95 * named(fits)["cov[0,1]"]},
        ),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        # One observation's variance of the product is 1 * 2 + 1.
        Multiple("unbiasedness", 0.05 / 3**0.5),
    ),
    "Bernstein's allele frequencies": Defect(
        *case("ABO blood groups"), batched(bernstein), Kind.EVERY_SAMPLE, "maximum", ALWAYS
    ),
    "least squares where the spread varies": Defect(
        *case("normal regression on the mean and the spread, random covariates"),
        batched(lambda data: {"x": slope(data["x"], data["y"])}),
        Kind.EVERY_SAMPLE,
        "maximum efficiency",
        # With the variance exp(x), that of the slope is 2 sqrt(e), and the bound 1 / sqrt(e).
        Multiple("efficiency", 2 * np.e - 1),
    ),
    "extra zeros ignored in a count regression's intercept": Defect(
        *case("zero-inflated Poisson regression"),
        batched(
            lambda data: {
                "Intercept": np.log((data["y"] / np.exp(0.02 * data["age"])).mean(axis=1))
            }
        ),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        ALWAYS,
    ),
}
