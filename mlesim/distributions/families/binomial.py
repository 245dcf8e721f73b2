"""The successes in a known number of trials."""

from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import log_beta, smooth_switch
from mlesim.distributions.domains import counts, positive_counts, unit
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model


def logpdf(x: Any, p: Any, trials: Any) -> Any:
    # The coefficient as a beta function keeps its digits for a huge number of trials.
    ways = -np.log1p(trials) - log_beta(x + 1, trials - x + 1)
    successes = smooth_switch(x > 0, x * np.log(p), 0.0)
    failures = smooth_switch(x < trials, (trials - x) * np.log1p(-p), 0.0)
    return np.where(x <= trials, ways + successes + failures, -np.inf)


def logsf(x: Any, p: Any, trials: Any) -> Any:
    return np.where(x < trials, np.log(special.betainc(x + 1, trials - x, p)), -np.inf)


def logcdf(x: Any, p: Any, trials: Any) -> Any:
    return np.where(x < trials, np.log(special.betaincc(x + 1, trials - x, p)), 0.0)


def sample(rng: np.random.Generator, size: int, p: Any, trials: Any) -> Any:
    return rng.binomial(np.asarray(trials, dtype=np.int64), p, size)


def mle(x: Any, trials: Any) -> Any:
    return {"p": x.sum(axis=-1) / np.broadcast_to(trials, x.shape).sum(axis=-1)}


binomial = Model(
    logpdf,
    sample,
    params={"p": unit},
    support=counts,
    mle=mle,
    constants={"trials": positive_counts},
    logsf=logsf,
    logcdf=logcdf,
    name="binomial",
    link_hints=LinkHints(single_peaked=True, binomial=True),
)
