"""Mixed models, and a well-known estimator for them that is not consistent."""

import numpy as np
from scipy.special import expit

from mlesim import batched, regression

from ..records import Defect, Frequency, Kind, ModelCase, thetas


def design(groups, rows):
    x = np.random.default_rng(0).normal(size=groups * rows)
    return {"g": np.repeat(np.arange(groups), rows), "x": x}


def quasi_likelihood(data):
    """Penalised quasi-likelihood (Breslow and Clayton 1993), for pairs with x = 0 and x = 1.

    It fits a linear mixed model to the working responses, again and again. Pairs with the same
    outcomes have the same predicted effect, so four kinds of pair stand for them all.
    """
    kinds = (data["y"].reshape(len(data["y"]), -1, 2) @ [2, 1])[..., None] == np.arange(4)
    shares = kinds.mean(axis=1)[..., None, None]
    y, x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[..., None], np.array([[1, 0], [1, 1.0]])
    eta, variance = np.zeros((len(shares), 4, 2, 1)), np.ones((len(shares), 1, 1, 1))

    def mean(values):
        return (shares * values).sum(axis=1, keepdims=True)

    for _ in range(50):
        weight = expit(eta) * expit(-eta)
        working = eta + (y - expit(eta)) / weight
        precision = np.linalg.inv(np.eye(2) / weight + variance)
        beta = np.linalg.solve(mean(x.T @ precision @ x), mean(x.T @ precision @ working))
        score = (precision @ (working - x @ beta)).sum(axis=2, keepdims=True)
        information = precision.sum(axis=(2, 3), keepdims=True)
        eta = x @ beta + variance * score
        variance = np.maximum(variance + mean(score**2 - information) / mean(information**2), 0)
    intercept, slope = beta[:, 0, :, 0].T
    return {"Intercept": intercept, "x": slope, "sd[Intercept]": np.sqrt(variance.ravel())}


MODELS = {
    "linear mixed model": ModelCase(
        regression("normal", "y ~ x", design(30, 5), groups="g"),
        thetas(
            "Intercept x sd[Intercept] sigma", (1, 0.5, 1, 1), (250, 10, 36, 31), (0, -2, 0.2, 0.5)
        ),
    ),
    "logistic mixed model": ModelCase(
        regression("bernoulli", "y ~ x", design(50, 10), groups="g"),
        thetas("Intercept x sd[Intercept]", (-0.5, 0.5, 1), (-1.4, -1, 0.65), (1, 0.2, 1.5)),
    ),
}

DEFECTS = {
    "penalised quasi-likelihood for binary pairs": Defect(
        regression("bernoulli", "y ~ x", {"g": [0, 0], "x": [0, 1]}, groups="g"),
        {"Intercept": -0.5, "x": 1, "sd[Intercept]": 2},
        batched(quasi_likelihood),
        Kind.EVERY_SAMPLE,
        "maximum consistency unbiasedness",
        Frequency(1),
    ),
}
