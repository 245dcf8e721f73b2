"""The gamma distribution, with mean shape * scale."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import HALF_LOG_TWO_PI, stirling_error, tangent_gap_of_ratio
from mlesim.distributions.domains import positive
from mlesim.distributions.families._summaries import mean
from mlesim.distributions.links import LINK_FUNCTIONS, PREDICTOR, Link, LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, shape: Any, scale: Any) -> Any:
    # Written about the mean: the textbook form loses a digit for each factor of ten in shape.
    normaliser = 0.5 * np.log(shape) - stirling_error(shape) - HALF_LOG_TWO_PI
    return shape * tangent_gap_of_ratio(x, shape * scale) + (normaliser - np.log(x))


def logsf(x: Any, shape: Any, scale: Any) -> Any:
    return np.log(special.gammaincc(shape, x / scale))


def logcdf(x: Any, shape: Any, scale: Any) -> Any:
    return np.log(special.gammainc(shape, x / scale))


def sample(rng: np.random.Generator, size: int, shape: Any, scale: Any) -> Any:
    return scale * rng.standard_gamma(shape, size)


def start(x: Any) -> Any:
    # The MLE solves log(shape) - digamma(shape) = gap.
    centre = mean(x)
    gap = np.log(centre) - mean(np.log(x))
    if (gap < 1e-7).any():  # The subtraction has lost its digits.
        ratios = x / centre[..., None]
        gap = np.where(gap < 1e-7, mean(ratios - 1 - np.log(ratios)), gap)
    aim = gap
    for _ in range(4):  # Each round gains two digits, and costs as much as one observation.
        shape = _rough_shape(aim)
        aim = np.where(gap > 1e-4, aim * gap / (np.log(shape) - special.digamma(shape)), gap)
    shape = _rough_shape(aim)
    return {"shape": shape, "scale": centre / shape}


def _rough_shape(gap: Any) -> Any:
    """Solves (3 shape + 1) / (shape (6 shape + 1)) = gap, which is right at both extremes."""
    return (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)


#: In a regression, the predictor is the log of the mean.
_LINK = Link(
    "log",
    ("scale",),
    lambda eta, v: {"scale": np.exp(eta) / v["shape"]},
    lambda v: {PREDICTOR: np.log(v["shape"] * v["scale"])},
    response=LINK_FUNCTIONS["log"],
)

gamma = Model(
    logpdf,
    sample,
    params={"shape": positive, "scale": positive},
    support=positive,
    logsf=logsf,
    logcdf=logcdf,
    start=start,
    name="gamma",
    link_hints=LinkHints(_LINK, single_peaked=True),
)
