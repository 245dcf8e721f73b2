"""An angle in radians, concentrated about mu."""

from typing import Any

import numpy as np

from mlesim.compiler.special import log_scaled_bessel
from mlesim.distributions.domains import circle, nonnegative
from mlesim.distributions.model import Model


def logpdf(x: Any, mu: Any, kappa: Any) -> Any:
    # cos - 1 as a squared sine, which keeps its digits when kappa is huge.
    return -2 * kappa * np.sin((x - mu) / 2) ** 2 - (log_scaled_bessel(kappa) + np.log(2 * np.pi))


def sample(rng: np.random.Generator, size: int, mu: Any, kappa: Any) -> Any:
    return rng.vonmises(mu, kappa, size)


def start(x: Any) -> Any:
    # Through tan(angle / 2), measured from the first observation: one fast function, and a small
    # spread keeps its digits.
    tangent = np.tan((x - x[..., :1]) / 2)
    weight = 2 * tangent / (1 + tangent**2)
    sine, versine = weight.mean(axis=-1), (weight * tangent).mean(axis=-1)
    deficit = versine * (2 - versine) - sine**2  # 1 - R**2, with R the mean resultant length
    # kappa is 2 R for small R and 1 / (1 - R**2) near 1; this joins the two.
    kappa = np.sqrt(1 - deficit) * (1 + deficit) / deficit
    return {"mu": x[..., 0] + np.arctan2(sine, 1 - versine), "kappa": kappa}


von_mises = Model(
    logpdf,
    sample,
    params={"mu": circle, "kappa": nonnegative},
    support=circle,
    start=start,
    name="von_mises",
)
