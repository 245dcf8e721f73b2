"""The gamma distribution, with mean shape * scale."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.calculus.special import HALF_LOG_TWO_PI, stirling_error, tangent_gap_of_ratio
from mlesim.models.domains import positive
from mlesim.models.families._summaries import mean
from mlesim.models.model import Model


def logpdf(x: Any, shape: Any, scale: Any) -> Any:
    # Written about the mean: the textbook form loses a digit for each factor of ten in shape.
    normaliser = 0.5 * np.log(shape) - stirling_error(shape) - HALF_LOG_TWO_PI
    return shape * tangent_gap_of_ratio(x, shape * scale) + (normaliser - np.log(x))


def logsf(x: Any, shape: Any, scale: Any) -> Any:
    return np.log(special.gammaincc(shape, x / scale))


def sample(rng: np.random.Generator, size: int, shape: Any, scale: Any) -> Any:
    return scale * rng.standard_gamma(shape, size)


def start(x: Any) -> Any:
    centre = mean(x)
    ratios = np.maximum(x / centre[..., None], 1e-300)
    gap = (ratios - 1 - np.log(ratios)).mean(axis=-1)
    # The MLE solves log(shape) - digamma(shape) = gap. Taking the left side for
    # (3 shape + 1) / (shape (6 shape + 1)), which is right at both extremes, gives a quadratic.
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    return {"shape": shape, "scale": centre / shape}


gamma = Model(
    logpdf,
    sample,
    params={"shape": positive, "scale": positive},
    support=positive,
    logsf=logsf,
    start=start,
    name="gamma",
)
