"""GARCH(1, 1), apart from the corpus, whose import would add to a benchmark's peak memory."""

import numpy as np

import mlesim

garch = mlesim.TimeSeriesModel(
    initial=lambda omega, alpha, beta: omega / (1 - alpha - beta),
    logpdf=lambda x, state: -0.5 * (np.log(2 * np.pi * state) + x**2 / state),
    update=lambda x, state, omega, alpha, beta: omega + alpha * x**2 + beta * state,
    sample=lambda rng, size, state: rng.normal(0, np.sqrt(state), size),
    params={"omega": mlesim.positive, "alpha": mlesim.unit, "beta": mlesim.unit},
    name="GARCH(1, 1)",
).restrict(lambda alpha, beta: alpha + beta < 1)
