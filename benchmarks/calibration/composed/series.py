"""Time series as users write them, and slips that they make with them."""

import numpy as np
from scipy import special

import mlesim
from mlesim import Estimate, TimeSeriesModel, batched

from ..building import coverage_with, fit_batch
from ..garch import garch
from ..records import Defect, Frequency, Kind, ModelCase, thetas

stationary = mlesim.interval(-1, 1)


def normal_logpdf(x, mean, variance):
    return -0.5 * (np.log(2 * np.pi * variance) + (x - mean) ** 2 / variance)


ar1 = TimeSeriesModel(
    initial=lambda mean, rho, sigma2: (mean, sigma2 / (1 - rho**2)),
    logpdf=lambda x, state: normal_logpdf(x, *state),
    update=lambda x, mean, rho, sigma2: (mean + rho * (x - mean), sigma2),
    sample=lambda rng, size, state: rng.normal(state[0], np.sqrt(state[1]), size),
    params={"mean": mlesim.real, "rho": stationary, "sigma2": mlesim.positive},
    name="AR(1)",
)

ar1_from_zero = TimeSeriesModel(
    initial=0.0,
    logpdf=lambda x, state, rho, sigma: normal_logpdf(x, rho * state, sigma**2),
    update=lambda x: x,
    sample=lambda rng, size, state, rho, sigma: rho * state + sigma * rng.standard_normal(size),
    params={"rho": mlesim.real, "sigma": mlesim.positive},
    name="AR(1) from 0",
)

ar2 = TimeSeriesModel(
    initial=lambda: (0, 0),
    logpdf=lambda x, state, c, a, b, sigma: normal_logpdf(
        x, c + a * state[0] + b * state[1], sigma**2
    ),
    update=lambda x, state: (x, state[0]),
    sample=lambda rng, size, state, c, a, b, sigma: rng.normal(
        c + a * state[0] + b * state[1], sigma, size
    ),
    params={"c": mlesim.real, "a": mlesim.real, "b": mlesim.real, "sigma": mlesim.positive},
    name="AR(2)",
)


def innovations(x, state, mean, phi, theta):
    """The next prediction, and its variance in units of sigma2."""
    predicted, ratio = state
    return (
        mean + phi * (x - mean) + theta * (x - predicted) / ratio,
        1 + theta**2 - theta**2 / ratio,
    )


arma11 = TimeSeriesModel(
    initial=lambda mean, phi, theta: (mean, (1 + 2 * phi * theta + theta**2) / (1 - phi**2)),
    logpdf=lambda x, state, sigma2: normal_logpdf(x, state[0], sigma2 * state[1]),
    update=innovations,
    sample=lambda rng, size, state, sigma2: rng.normal(state[0], np.sqrt(sigma2 * state[1]), size),
    params={"mean": mlesim.real, "phi": stationary, "theta": stationary, "sigma2": mlesim.positive},
    name="ARMA(1, 1)",
)

poisson_ar = TimeSeriesModel(
    initial=lambda omega, alpha, beta: omega / (1 - alpha - beta),
    logpdf=lambda x, state: x * np.log(state) - state - special.gammaln(x + 1),
    update=lambda x, state, omega, alpha, beta: omega + alpha * x + beta * state,
    sample=lambda rng, size, state: rng.poisson(state, size),
    params={"omega": mlesim.positive, "alpha": mlesim.unit, "beta": mlesim.unit},
    support=mlesim.counts,
    name="Poisson autoregression",
).restrict(lambda alpha, beta: alpha + beta < 1)


def weighted_densities(x, state, mu0, mu1, sigma):
    """The state is the chance that the next value is from regime 1."""
    return (
        (1 - state) * np.exp(normal_logpdf(x, mu0, sigma**2)),
        state * np.exp(normal_logpdf(x, mu1, sigma**2)),
    )


def filtered(x, state, mu0, mu1, sigma, stay0, stay1):
    zero, one = weighted_densities(x, state, mu0, mu1, sigma)
    return (zero * (1 - stay0) + one * stay1) / (zero + one)


hidden_markov = TimeSeriesModel(
    initial=lambda stay0, stay1: (1 - stay0) / (2 - stay0 - stay1),
    logpdf=lambda x, state, mu0, mu1, sigma: np.log(
        sum(weighted_densities(x, state, mu0, mu1, sigma))
    ),
    update=filtered,
    sample=lambda rng, size, state, mu0, mu1, sigma: rng.normal(
        np.where(rng.random(size) < state, mu1, mu0), sigma, size
    ),
    params={
        "mu0": mlesim.real,
        "mu1": mlesim.real,
        "sigma": mlesim.positive,
        "stay0": mlesim.unit,
        "stay1": mlesim.unit,
    },
    name="hidden Markov model",
)


def forward(x, state, mu, sigma):
    """The chance of each regime together with x."""
    return state * np.exp(normal_logpdf(x, mu, sigma**2))


def predicted(x, state, mu, sigma, row0, row1):
    joint = forward(x, state, mu, sigma)
    return (joint / joint.sum()) @ np.array([row0, row1])


def draw_regime(rng, size, state, mu, sigma):
    regime = (rng.random(size) < state[1]).astype(int)
    return rng.normal(mu[regime], sigma[regime])


hidden_markov_with_arrays = TimeSeriesModel(
    initial=lambda row0, row1: np.array([row1[0], row0[1]]) / (row1[0] + row0[1]),
    logpdf=lambda x, state, mu, sigma: np.log(forward(x, state, mu, sigma).sum()),
    update=predicted,
    sample=draw_regime,
    params={
        "mu": mlesim.ordered(2),
        "sigma": mlesim.vector(2, mlesim.positive),
        "row0": mlesim.simplex(2),
        "row1": mlesim.simplex(2),
    },
    name="hidden Markov model",
)

var1 = TimeSeriesModel(
    initial=(0.0, 0.0),
    logpdf=lambda x, state, sigma: normal_logpdf(x, np.array(state), sigma**2).sum(),
    update=lambda x, a, b: (a @ x, b @ x),
    sample=lambda rng, size, state, sigma: rng.normal(np.stack(state, -1), sigma, (size, 2)),
    params={"a": mlesim.vector(2), "b": mlesim.vector(2), "sigma": mlesim.positive},
    support=mlesim.vector(2),
    name="VAR(1)",
)


def independent_errors(x):
    """The mean's standard error as if the values were independent."""
    fits = fit_batch(ar1, x)
    return Estimate(fits.theta, se=[x.std(axis=1) / x.shape[1] ** 0.5, *fits.se[1:]])


def second_autocorrelation(x):
    """A shift by one place too many, which estimates the square of rho."""
    mean = x.mean(axis=1)
    d = x - mean[:, None]
    rho = (d[:, 2:] * d[:, :-2]).sum(axis=1) / (d**2).sum(axis=1)
    return mean, rho, d.var(axis=1) * (1 - rho**2)


variance_for_scale = TimeSeriesModel(
    initial=lambda omega, beta: omega / (1 - beta),
    logpdf=lambda x, state: normal_logpdf(x, 0, state),
    update=lambda x, omega, beta: omega + beta * np.abs(x),
    sample=lambda rng, size, state: rng.normal(0, state, size),
    params={"omega": mlesim.positive, "beta": mlesim.unit},
)

MODELS = {
    "AR(1)": ModelCase(ar1, thetas("mean rho sigma2", (10, 0.6, 2), (0, -0.5, 1), (-3, 0.9, 0.01))),
    "AR(2)": ModelCase(
        ar2, thetas("c a b sigma", (1, 0.5, -0.3, 2), (0, 1.2, -0.5, 1), (5, 0, 0.4, 0.1))
    ),
    "ARMA(1, 1)": ModelCase(
        arma11,
        thetas("mean phi theta sigma2", (1, 0.6, 0.3, 1), (0, -0.4, -0.4, 3), (50, 0.8, -0.3, 9)),
    ),
    "GARCH(1, 1)": ModelCase(
        garch, thetas("omega alpha beta", (0.05, 0.1, 0.85), (1e-5, 0.1, 0.8), (0.3, 0.2, 0.5))
    ),
    "Poisson autoregression": ModelCase(
        poisson_ar, thetas("omega alpha beta", (1, 0.3, 0.5), (0.2, 0.4, 0.3), (6, 0.5, 0.2))
    ),
    "hidden Markov model": ModelCase(
        hidden_markov.restrict(lambda mu0, mu1: mu0 < mu1),
        thetas(
            "mu0 mu1 sigma stay0 stay1",
            (0, 2.5, 1, 0.9, 0.8),
            (-0.01, 0.02, 0.01, 0.95, 0.9),
            (55, 80, 6, 0.3, 0.4),
        ),
    ),
}

AR1, ALWAYS = MODELS["AR(1)"].thetas[0], Frequency(1)
DEFECTS = {
    # The true variance of the mean is (1 + rho) / (1 - rho) = 4 times that of independent values.
    "AR(1): the mean's standard error ignores the dependence": Defect(
        ar1, AR1, batched(independent_errors), Kind.STANDARD_ERRORS, "coverage", coverage_with(0.5)
    ),
    "AR(1): rho from the second autocorrelation": Defect(
        ar1, AR1, batched(second_autocorrelation), Kind.EVERY_SAMPLE, "maximum consistency", ALWAYS
    ),
    "ARCH: the sampler takes the variance for the scale": Defect(
        variance_for_scale, {"omega": 0.3, "beta": 0.4}, None, Kind.MODEL, "model", ALWAYS
    ),
}
