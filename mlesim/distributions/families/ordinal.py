"""An ordered category from 1 to k, with logit P(X <= j + 1) = cut[j]."""

from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import log_one_minus_exp, smooth_switch
from mlesim.distributions.array_domains import ordered
from mlesim.distributions.domains import Domain
from mlesim.distributions.families._sized import built_in
from mlesim.distributions.links import PREDICTOR, Link, LinkHints
from mlesim.distributions.model import Model
from mlesim.errors import InputError

#: With more cuts, compiling the derivatives takes longer than most studies do.
_MOST_CATEGORIES = 30


def _by_category(x: Any, values: list[Any]) -> Any:
    """`values[0]` where x is 1 or less, and so on."""
    chosen = values[-1]
    for category in range(len(values) - 1, 0, -1):
        chosen = smooth_switch(x < category + 1, values[category - 1], chosen)
    return chosen


def logpdf(x: Any, cut: Any) -> Any:
    # A difference of two logistic functions is a product of three factors, so nothing cancels.
    low, high = _by_category(x - 1, list(cut)), _by_category(x, list(cut))
    below, above = special.log_expit(high), special.log_expit(-low)
    between = below + above + log_one_minus_exp(low - high)
    return smooth_switch(x < 2, below, smooth_switch(x > len(cut), above, between))


def logsf(x: Any, cut: Any) -> Any:
    inner = special.log_expit(-_by_category(x, list(cut)))
    return smooth_switch(x < 1, 0.0, smooth_switch(x < len(cut) + 1, inner, -np.inf))


def logcdf(x: Any, cut: Any) -> Any:
    inner = special.log_expit(_by_category(x, list(cut)))
    return smooth_switch(x < 1, -np.inf, smooth_switch(x < len(cut) + 1, inner, 0.0))


def sample(rng: np.random.Generator, size: int, cut: Any) -> Any:
    latent = rng.logistic(size=size)
    return 1 + sum(latent > one for one in cut)


def _start(k: int, x: Any) -> Any:
    """The cumulative shares. An empty category counts a little, so that the cuts rise."""
    counts = np.stack([(x == j).sum(axis=-1) for j in range(1, k + 1)], axis=-1)
    totals = np.maximum(counts, 0.1).cumsum(axis=-1)
    return {"cut": special.logit(totals[..., :-1] / totals[..., -1:])}


@cache
def ordinal(k: int) -> Model:
    """The categories 1 to `k`, with logit P(X <= j + 1) = `cut[j]`.

    In a regression the predictor is subtracted from each cut, which is the proportional odds model.
    It has no intercept, and a positive coefficient makes the higher categories likelier.
    """
    if not isinstance(k, int | np.integer) or not 2 <= k <= _MOST_CATEGORIES:
        raise InputError(f"ordinal needs from 2 to {_MOST_CATEGORIES} categories, not {k!r}.")
    names = [f"cut[{j}]" for j in range(k - 1)]
    link = Link(
        "logit",
        (),
        lambda eta, theta: {name: theta[name] - eta for name in names},
        lambda _: {PREDICTOR: 0.0},
        has_intercept=False,
    )
    model = Model(
        logpdf,
        sample,
        {"cut": ordered(k - 1)},
        Domain(1.0, float(k), closed_low=True, closed_high=True, integer=True),
        logsf=logsf,
        logcdf=logcdf,
        start=partial(_start, k),
        name="ordinal",
        link_hints=LinkHints(link, single_peaked=True),
    )
    model.single_peaked = True
    return built_in(model, k)
