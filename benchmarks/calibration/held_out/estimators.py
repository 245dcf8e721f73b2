"""Efficient estimators that are not the MLE."""

import numpy as np
from scipy import special

from mlesim import Estimate, batched, models

from ..records import EstimatorCase
from .models import MODELS

LOGISTIC_SCALE = 170


def held_out(name, which=0):
    """One of the held-out models, and one of its thetas."""
    return MODELS[name].model, MODELS[name].thetas[which]


def frechet_by_log_moments(x):
    """The logs have a Gumbel law, with the location log(scale) and the scale 1 / alpha."""
    logs = np.log(x)
    alpha = np.pi / (np.sqrt(6) * logs.std(axis=1))
    return alpha, np.exp(logs.mean(axis=1) - np.euler_gamma / alpha)


def frechet_one_step(x):
    """A step of Fisher scoring in the Gumbel location and the log of the Gumbel scale."""
    alpha, scale = frechet_by_log_moments(x)
    z = alpha[:, None] * np.log(x / scale[:, None])
    slope, c = -np.expm1(-z), 1 - np.euler_gamma
    information = [[1, -c], [-c, c**2 + np.pi**2 / 6]]
    step = np.linalg.solve(information, [slope.mean(axis=1), (z * slope).mean(axis=1) - 1])
    return alpha * np.exp(-step[1]), scale * np.exp(step[0] / alpha)


def logistic_by_order_statistics(x):
    """The efficient weights for the location are u (1 - u) at the quantile u."""
    n = x.shape[1]
    u = np.arange(1, n + 1) / (n + 1)
    loc = np.average(np.sort(x), axis=1, weights=u * (1 - u))
    return Estimate({"loc": loc}, se={"loc": LOGISTIC_SCALE * np.sqrt(3 / n)})


def logit_normal_by_probability_plot(x):
    """The least-squares line through the ordered logits, against Blom's normal scores."""
    n, logits = x.shape[1], np.sort(special.logit(x))
    scores = special.ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))
    sigma = logits @ scores / (scores @ scores)
    return Estimate([logits.mean(axis=1), sigma], se=[sigma / np.sqrt(n), sigma / np.sqrt(2 * n)])


def geometric_posterior_median(x):
    """Under Jeffreys' prior, the posterior is a beta law in the successes and the failures."""
    n = x.shape[1]
    low, p, high = special.betaincinv(n, x.sum(axis=1) - n + 0.5, [[0.025], [0.5], [0.975]])
    return Estimate({"p": p}, interval={"p": (low, high)})


ESTIMATORS = {
    "Fréchet, one step from the log moments": EstimatorCase(
        *held_out("Fréchet"), batched(frechet_one_step)
    ),
    "logistic, weighted order statistics": EstimatorCase(
        models.logistic.fix(scale=LOGISTIC_SCALE),
        {"loc": 1500},
        batched(logistic_by_order_statistics),
    ),
    "logit-normal, probability plot": EstimatorCase(
        *held_out("logit-normal", 1), batched(logit_normal_by_probability_plot)
    ),
    "geometric, posterior median": EstimatorCase(
        "geometric", {"p": 0.15}, batched(geometric_posterior_median)
    ),
}
