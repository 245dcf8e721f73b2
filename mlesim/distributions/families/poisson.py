"""A count of events at a constant rate over a known exposure."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import poisson_log_mass
from mlesim.distributions.domains import counts, nonnegative, positive
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, rate: Any, exposure: Any) -> Any:
    return poisson_log_mass(x, rate * exposure)


def logsf(x: Any, rate: Any, exposure: Any) -> Any:
    return np.log(special.gammainc(x + 1, rate * exposure))


def logcdf(x: Any, rate: Any, exposure: Any) -> Any:
    return np.log(special.gammaincc(x + 1, rate * exposure))


def sample(rng: np.random.Generator, size: int, rate: Any, exposure: Any) -> Any:
    return rng.poisson(rate * exposure, size)


def mle(x: Any, exposure: Any) -> Any:
    return {"rate": x.sum(axis=-1) / np.broadcast_to(exposure, x.shape).sum(axis=-1)}


poisson = Model(
    logpdf,
    sample,
    params={"rate": nonnegative},
    support=counts,
    mle=mle,
    constants={"exposure": positive},
    logsf=logsf,
    logcdf=logcdf,
    name="poisson",
    link_hints=LinkHints(single_peaked=True),
).fix(exposure=1)
poisson.defaults = frozenset({"exposure"})
