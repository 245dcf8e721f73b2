"""Efficient estimators that are not the MLE. Each differs from it by less than order n^(-1/2)."""

import numpy as np
from scipy import special, stats

from mlesim import Estimate, batched, models

from .building import (
    after_fit,
    gamma_by_moments,
    inverse_gaussian_estimate,
    inverse_gaussian_mle,
    literature,
)
from .records import EstimatorCase

TAILS = np.array([[0.025], [0.975]])


def cauchy_one_step(x):
    """A step of Fisher scoring from the median. One observation's information is 1/2."""
    start = np.median(x, axis=1)
    residuals = x - start[:, None]
    score = (2 * residuals / (1 + residuals**2)).mean(axis=1)
    return Estimate({"loc": start + 2 * score}, se={"loc": np.sqrt(2 / x.shape[1])})


def gamma_one_step(x):
    """A step of Fisher scoring in the log of the shape, which is orthogonal to the mean."""
    shape, mean = gamma_by_moments(x)[0], x.mean(axis=1)
    score = np.log(shape / mean) - special.digamma(shape) + np.log(x).mean(axis=1)
    shape = shape * np.exp(score / (shape * special.polygamma(1, shape) - 1))
    return shape, mean / shape


def exponential_by_spacings(x):
    """The product of spacings is greatest where rate * sum(x) = sum(1 / exprel(rate * gap))."""
    n, total = x.shape[1], x.sum(axis=1)
    gaps = np.diff(np.sort(x), prepend=0)
    rate = n / total
    # Each round shrinks the error by max(x) / (2 sum(x)) or more.
    for _ in range(30 if n < 1000 else 3):
        rate = (1 / special.exprel(rate[:, None] * gaps)).sum(axis=1) / total
    return rate


def inverse_gaussian_unbiased(x):
    """n lam over its MLE is chi-squared on n - 1 degrees of freedom."""
    n, (mu, lam) = x.shape[1], inverse_gaussian_mle(x)
    return inverse_gaussian_estimate(mu, lam * max(n - 3, 1) / n, n)


def birnbaum_saunders_corrected(x, fits):
    n, (alpha, beta) = x.shape[1], fits.theta
    alpha = alpha * n / max(n - 1, 1)
    return Estimate([alpha, beta / (1 + alpha**2 / (4 * n))], se=fits.se)


def normal_with_exact_intervals(x):
    n, mean, sd = x.shape[1], x.mean(axis=1), x.std(axis=1, ddof=1)
    intervals = {
        "mu": tuple(mean + stats.t.ppf(TAILS, n - 1) * sd / np.sqrt(n)),
        "sigma": tuple(sd * np.sqrt((n - 1) / stats.chi2.isf(TAILS, n - 1))),
    }
    return Estimate({"mu": mean, "sigma": sd}, interval=intervals)


def poisson_posterior_mean(x):
    """The prior is gamma with the shape 2 and the rate 1."""
    shape, rate = 2 + x.sum(axis=1), 1 + x.shape[1]
    credible = tuple(special.gammaincinv(shape, TAILS) / rate)
    return Estimate({"rate": shape / rate}, interval={"rate": credible})


def posterior_mode(x, fits):
    """Standard normal priors on the logs, and the likelihood taken as normal in them."""
    covariance = (fits.covariance / fits.theta / fits.theta[:, None]).T
    logs = np.linalg.solve(np.eye(len(fits.theta)) + covariance, np.log(fits.theta).T[..., None])
    return Estimate(np.exp(logs[..., 0].T), se=fits.se)


def lindley_jackknife(x):
    def mle(mean):
        return (1 - mean + np.sqrt((mean - 1) ** 2 + 8 * mean)) / (2 * mean)

    n = x.shape[1]
    left_out = mle((x.sum(axis=1, keepdims=True) - x) / (n - 1))
    estimate = n * mle(x.mean(axis=1)) - (n - 1) * left_out.mean(axis=1)
    return Estimate({"rate": estimate}, se={"rate": np.sqrt((n - 1) * left_out.var(axis=1))})


def firth_proportion(x):
    """Firth's estimate of the log odds adds half a success and half a failure."""
    n = x.shape[1]
    p = (x.sum(axis=1) + 0.5) / (n + 1)
    return Estimate({"p": p}, se={"p": np.sqrt(p * (1 - p) / n)})


ESTIMATORS = {
    "Cauchy, one step from the median": EstimatorCase(
        models.cauchy.fix(scale=1), {"loc": 3}, batched(cauchy_one_step)
    ),
    "gamma, one step from the moments": EstimatorCase(
        "gamma", {"shape": 2, "scale": 300}, batched(gamma_one_step)
    ),
    "exponential, maximum product of spacings": EstimatorCase(
        "exponential", {"rate": 0.02}, batched(exponential_by_spacings)
    ),
    "inverse Gaussian, unbiased": EstimatorCase(
        *literature("inverse Gaussian", 1), batched(inverse_gaussian_unbiased)
    ),
    "Birnbaum-Saunders, bias-corrected": EstimatorCase(
        *after_fit(*literature("Birnbaum-Saunders"), birnbaum_saunders_corrected)
    ),
    "normal, divisor n - 1": EstimatorCase(
        "normal", {"mu": 170, "sigma": 8}, batched(normal_with_exact_intervals)
    ),
    "Poisson, posterior mean": EstimatorCase(
        "poisson", {"rate": 3.5}, batched(poisson_posterior_mean)
    ),
    "Burr XII, posterior mode": EstimatorCase(*after_fit(*literature("Burr XII"), posterior_mode)),
    "Lindley, jackknife": EstimatorCase(*literature("Lindley"), batched(lindley_jackknife)),
    "Bernoulli, Firth": EstimatorCase("bernoulli", {"p": 0.2}, batched(firth_proportion)),
}
