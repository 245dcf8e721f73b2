"""A proportion strictly between 0 and 1, with mean a / (a + b)."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import log_beta_remainder, tangent_gap_of_ratio
from mlesim.distributions.domains import Domain, positive
from mlesim.distributions.families._summaries import mean_and_sd
from mlesim.distributions.links import LINK_FUNCTIONS, PREDICTOR, Link, LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, a: Any, b: Any) -> Any:
    # Written about the mean, so that large a and b multiply only small terms.
    gaps = a * tangent_gap_of_ratio(x, a / (a + b)) + b * tangent_gap_of_ratio(1 - x, b / (a + b))
    return gaps - log_beta_remainder(a, b) - (np.log(x) + np.log1p(-x))


def logsf(x: Any, a: Any, b: Any) -> Any:
    return np.log(special.betainc(b, a, 1 - x))


def logcdf(x: Any, a: Any, b: Any) -> Any:
    return np.log(special.betainc(a, b, x))


def sample(rng: np.random.Generator, size: int, a: Any, b: Any) -> Any:
    return rng.beta(a, b, size)


def start(x: Any) -> Any:
    centre, spread = mean_and_sd(x)
    total = centre * (1 - centre) / spread**2 - 1
    return {"a": centre * total, "b": (1 - centre) * total}


#: In a regression, the predictor is the logit of the mean.
_LINK = Link(
    "logit",
    ("a", "b"),
    lambda eta, v: {
        "a": v["precision"] * special.expit(eta),
        "b": v["precision"] * special.expit(-eta),
    },
    lambda v: {PREDICTOR: np.log(v["a"] / v["b"]), "precision": v["a"] + v["b"]},
    added={"precision": positive},
    response=LINK_FUNCTIONS["logit"],
)

beta = Model(
    logpdf,
    sample,
    params={"a": positive, "b": positive},
    support=Domain(0.0, 1.0),
    start=start,
    logsf=logsf,
    logcdf=logcdf,
    name="beta",
    link_hints=LinkHints(_LINK),
)
