"""Exact samplers from which those of composed models are built.

Each is called as a model's `sample` is, and any argument may have a value for each draw.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.model import Model
from mlesim.distributions.quadrature import NumericalDistribution
from mlesim.distributions.quadrature.tail_probability import chance_of_never, on_arrays
from mlesim.distributions.supports import row_ends
from mlesim.distributions.tails import Tails, Theta
from mlesim.errors import InputError

#: Newton's method ends this near its target, a log-probability. Seeing that takes 1e22 draws.
_TOLERANCE = 1e-11
#: Bisection finds any float in 64 steps. Each may follow a Newton step, or a doubling of a count.
_MOST_STEPS = 200


def sampler_of(family: Model) -> Callable[..., Any]:
    """The family's own sampler, or else one derived from its density."""
    return family.sample or partial(derived_draws, Tails.of(family))


def at_draws(theta: Theta, which: Any) -> dict[str, Any]:
    """The arguments for some of the draws."""
    return {name: value[which] if np.ndim(value) else value for name, value in theta.items()}


def tabulated(tails: Tails, theta: Theta) -> NumericalDistribution:
    """The distribution at arguments that are all numbers."""
    never = float(chance_of_never(tails.logsf, tails.support, theta))
    return NumericalDistribution(
        lambda x: on_arrays(tails.logpdf, x, theta), tails.support, list(theta.values()), (), never
    )


def derived_draws(tails: Tails, rng: np.random.Generator, size: int, /, **theta: Any) -> Floats:
    """Draws from a table of quantiles, or, if each has its own arguments, by solving for them."""
    if not any(map(np.ndim, theta.values())):
        return tabulated(tails, theta).draw(rng, size)
    with np.errstate(all="ignore"):
        target, values = -rng.standard_exponential(size), np.full(size, np.inf)
        finite = np.flatnonzero(target > np.log(chance_of_never(tails.logsf, tails.support, theta)))
        values[finite] = _inverse_survival(tails, target[finite], at_draws(theta, finite))
    return values


def _inverse_survival(tails: Tails, target: Floats, theta: Theta) -> Floats:
    """For each target, the least x at which log P(X > x) is no more than that."""
    support = tails.support
    rows: Ints = np.arange(len(target))
    least, most = (np.clip(end + 0 * target, *support.extremes) for end in row_ends(support, theta))
    if support.integer:
        least, most = np.ceil(least), np.floor(most)
    # The answer lies above `low`, and not above `high`.
    low, high = np.minimum(least - support.integer, np.nextafter(least, -np.inf)), most
    x = np.clip(np.floor(support.centre) if support.integer else support.centre, least, most)
    if not support.discrete:  # Beyond a truncation far out, the tail is nearly exponential.
        near = least - target * np.exp(-on_arrays(tails.logpdf, least, theta))
        x = np.where((x == least) & (near < most), near, x)
    found, last_miss = np.full(len(rows), np.nan), np.full(len(rows), np.inf)
    for _ in range(_MOST_STEPS):
        log = tails.above(x, theta)
        # Far out a formula may overflow, but the answer lies toward the middle.
        short = np.where(np.isnan(log), x < support.centre, log > target)
        low, high = np.where(short, x, low), np.where(short, high, x)
        if support.integer:
            done, answer = high <= np.maximum(low + 1, np.nextafter(low, np.inf)), high
            reach = np.abs(x) + 1
            following = np.floor(np.clip(low / 2 + high / 2, x - reach, x + reach))
        else:
            middle, hit = _middle_float(low, high), np.abs(log - target) <= _TOLERANCE
            done, answer = hit | (middle <= low), np.where(hit, x, high)
            # Newton's method on the log of the cumulative hazard is quick in both tails. Where it
            # would overshoot the lower end, it is used on the cumulative hazard itself.
            miss, length = np.log(log / target), np.exp(log - on_arrays(tails.logpdf, x, theta))
            newton = x + miss * log * length
            newton = np.where(newton > low, newton, x + (log - target) * length)
            gains = (newton > low) & (newton < high) & (np.abs(miss) < 0.75 * last_miss)
            following, last_miss = (
                np.where(gains, newton, middle),
                np.where(gains, abs(miss), np.inf),
            )
        found[rows[done]] = answer[done]
        if done.all():
            break
        left = np.flatnonzero(~done)
        x, low, high, target, last_miss = (
            values[left] for values in (following, low, high, target, last_miss)
        )
        rows, theta = rows[left], at_draws(theta, left)
    if not (np.abs(found) < np.finfo(float).max / 2).all():
        raise InputError(
            "No sampler can be derived, since the chance of exceeding x does not fall from 1 to 0 "
            "in every row. Check logsf and the ends of any truncation, or supply `sample`"
        )
    return found


def _middle_float(low: Floats, high: Floats) -> Floats:
    """The float with as many others between it and `low` as between it and `high`."""
    ranks: list[Ints] = [
        np.abs(end).view(np.int64) * np.sign(end).astype(int) for end in (low, high)
    ]
    middle = (ranks[0] >> 1) + (ranks[1] >> 1) + (ranks[0] & ranks[1] & 1)
    return np.asarray(np.copysign(np.abs(middle).view(float), middle))
