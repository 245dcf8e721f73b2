"""Time series models as users write them."""

import numpy as np
from scipy import special

import mlesim
from mlesim.distributions.time_series import TimeSeriesModel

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

garch = TimeSeriesModel(
    initial=lambda omega, alpha, beta: omega / (1 - alpha - beta),
    logpdf=lambda x, state: -0.5 * (np.log(2 * np.pi * state) + x**2 / state),
    update=lambda x, state, omega, alpha, beta: omega + alpha * x**2 + beta * state,
    sample=lambda rng, size, state: rng.normal(0, np.sqrt(state), size),
    params={"omega": mlesim.positive, "alpha": mlesim.unit, "beta": mlesim.unit},
    name="GARCH(1, 1)",
).restrict(lambda alpha, beta: alpha + beta < 1)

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

THETAS = {
    "ar1": {"mean": 10.0, "rho": 0.6, "sigma2": 2.0},
    "ar1_from_zero": {"rho": 0.5, "sigma": 1.0},
    "ar2": {"c": 1.0, "a": 0.5, "b": -0.3, "sigma": 2.0},
    "arma11": {"mean": 1.0, "phi": 0.6, "theta": 0.3, "sigma2": 1.0},
    "garch": {"omega": 0.05, "alpha": 0.1, "beta": 0.85},
    "poisson_ar": {"omega": 1.0, "alpha": 0.3, "beta": 0.5},
    "hidden_markov": {"mu0": 0.0, "mu1": 2.5, "sigma": 1.0, "stay0": 0.9, "stay1": 0.8},
}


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
        "mu": mlesim.vector(2),
        "sigma": mlesim.vector(2, mlesim.positive),
        "row0": mlesim.simplex(2),
        "row1": mlesim.simplex(2),
    },
)

var1 = TimeSeriesModel(
    initial=(0.0, 0.0),
    logpdf=lambda x, state, sigma: normal_logpdf(x, np.array(state), sigma**2).sum(),
    update=lambda x, a, b: (a @ x, b @ x),
    sample=lambda rng, size, state, sigma: rng.normal(np.stack(state, -1), sigma, (size, 2)),
    params={"a": mlesim.vector(2), "b": mlesim.vector(2), "sigma": mlesim.positive},
    support=mlesim.vector(2),
)

THETAS |= {
    "hidden_markov_with_arrays": {
        "mu": [0, 3],
        "sigma": [1, 1.5],
        "row0": [0.9, 0.1],
        "row1": [0.2, 0.8],
    },
    "var1": {"a": [0.5, 0.2], "b": [-0.3, 0.4], "sigma": 1.5},
}
