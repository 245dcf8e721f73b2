"""The Cauchy distribution, which has no mean."""

from typing import Any

import numpy as np

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.domains import positive, real
from mlesim.distributions.model import Model


def logpdf(x: Any, loc: Any, scale: Any) -> Any:
    return -np.log1p(((x - loc) / scale) ** 2) - np.log(np.pi * scale)


def logsf(x: Any, loc: Any, scale: Any) -> Any:
    z = (x - loc) / scale
    tail = np.arctan(1 / z) / np.pi  # Exact far out on either side, where 1/2 - arctan cancels.
    centre = np.log(0.5 - np.arctan(z) / np.pi)
    return smooth_switch(z > 1, np.log(tail), smooth_switch(z < -1, np.log1p(tail), centre))


def sample(rng: np.random.Generator, size: int, loc: Any, scale: Any) -> Any:
    return loc + scale * np.tan(np.pi * (rng.random(size) - 0.5))


cauchy = Model(
    logpdf,
    sample,
    params={"loc": real, "scale": positive},
    logsf=logsf,
    name="cauchy",
)
