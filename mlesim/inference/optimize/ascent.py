"""A local search: Newton's method, and a direct search where that is blocked."""

from dataclasses import replace

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.algebra import inverse
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.direct_search import SETTLED, direct_search
from mlesim.inference.optimize.kink_search import bisect_kink
from mlesim.inference.optimize.newton import MOST_ITERATIONS, newton
from mlesim.inference.optimize.optimizer_state import OptimizerState, Stop
from mlesim.inference.optimize.singularities import (
    is_on_pole,
    is_quadratic,
    nonsmooth_maxima,
    up_to_support_end,
)

#: Among kinks, Newton's method comes near the top in these, and then only zigzags.
_ITERATIONS_AMONG_KINKS = 20
#: From this n, one Newton step keeps the smooth parameters at their best while another moves.
_NEARLY_QUADRATIC = 80


def ascend(objective: Objective, start: Floats) -> OptimizerState:
    climbs = ascend_smoothly(objective, start)
    ascend_directly(objective, climbs)
    return climbs


def ascend_smoothly(
    objective: Objective, start: Floats, iterations: int = MOST_ITERATIONS
) -> OptimizerState:
    """As far as Newton's method goes without following rounding error upward."""
    if objective.likelihood.has_kinks:
        iterations = min(iterations, _ITERATIONS_AMONG_KINKS)
    climbs = newton(objective, start, iterations)
    if objective.likelihood.nonsmooth:
        _doubt_curvatures(objective, climbs)
    doubtful = np.flatnonzero(climbs.undecided | (climbs.value == np.inf))
    if not len(doubtful):
        return climbs
    noisy = doubtful[~objective.take(doubtful).is_reliable(climbs.theta[:, doubtful])]
    if len(noisy):
        guarded = replace(objective.take(noisy), guarded=True)
        climbs.put(noisy, newton(guarded, start[:, noisy], iterations))
    _find_obstacles(objective, climbs, np.flatnonzero(climbs.undecided & ~climbs.at_rest))
    return climbs


def ascend_directly(
    objective: Objective, climbs: OptimizerState, wanted: Bools | bool = True
) -> None:
    """Finish the searches that are blocked."""
    likelihood = objective.likelihood
    if likelihood.has_kinks and likelihood.total >= _NEARLY_QUADRATIC:
        _try_bisection(objective, climbs, np.flatnonzero((climbs.stop == Stop.BLOCKED) & wanted))
    blocked = np.flatnonzero((climbs.stop == Stop.BLOCKED) & wanted)
    if not len(blocked):
        return
    part, before = objective.take(blocked), climbs.take(blocked)
    after = direct_search(part, before.theta, before.value)
    noisy = (after.stop != Stop.UNBOUNDED) & ~part.is_reliable(after.theta)
    after.stop[is_on_pole(part, after.theta, after.value)] = Stop.UNBOUNDED
    before.stop[:] = Stop.UNFINISHED
    after.put(noisy, before.take(noisy))
    climbs.put(blocked, after)
    _hold_nonsmooth(objective, climbs, blocked[after.undecided])


def _try_bisection(objective: Objective, climbs: OptimizerState, blocked: Ints) -> None:
    if not len(blocked):
        return
    theta, places = bisect_kink(objective.take(blocked), climbs.theta[:, blocked])
    which = blocked[places]
    value = objective.take(which).value(theta)
    higher = value > climbs.value[which]
    climbs.theta[:, which[higher]], climbs.value[which[higher]] = theta[:, higher], value[higher]
    _hold_nonsmooth(objective, climbs, which[higher])


def _doubt_curvatures(objective: Objective, climbs: OptimizerState) -> None:
    """Reopen the searches that ended beside a kink, where Newton sees a false curvature."""
    converged = np.flatnonzero(climbs.stop == Stop.CONVERGED)
    if len(converged):
        part, theta = objective.take(converged), climbs.theta[:, converged]
        curvature = np.diagonal(inverse(climbs.covariance[..., converged])[0]).T
        kinked = np.flatnonzero(~is_quadratic(part, theta, curvature).all(axis=0))
        if len(kinked):
            reopened = OptimizerState.beginning(theta[:, kinked])
            reopened.value = part.take(kinked).value(reopened.theta)
            climbs.put(converged[kinked], reopened)


def _find_obstacles(objective: Objective, climbs: OptimizerState, which: Ints) -> None:
    """Say what has stopped these unfinished searches, if it is more than a curved ridge."""
    if not len(which):
        return
    part = objective.take(which)
    theta, value, at_end = up_to_support_end(part, climbs.theta[:, which], climbs.value[which])
    near = np.flatnonzero(at_end | objective.likelihood.nonsmooth)
    if not len(near):
        return
    which, part, theta, value = which[near], part.take(near), theta[:, near], value[near]
    on_pole = is_on_pole(part, theta, value)
    # An overflow makes a sample look impossible too, but the rounding error shows it coming.
    kept = on_pole | part.is_reliable(theta)
    which, on_pole = which[kept], on_pole[kept]
    climbs.theta[:, which], climbs.value[which] = theta[:, kept], value[kept]
    climbs.stop[which] = np.where(on_pole, Stop.UNBOUNDED, Stop.BLOCKED)
    _hold_nonsmooth(objective, climbs, which[~on_pole])


def _hold_nonsmooth(objective: Objective, climbs: OptimizerState, which: Ints) -> None:
    """Hold the parameters that are on a kink or an end, and finish the rest by Newton's method.

    If there is just one, and it is still at its best afterward, that is a maximum. With more, the
    obstacle may slope, so that moving them together would gain.
    """
    if not len(which):
        return
    part = objective.take(which)
    nonsmooth = nonsmooth_maxima(part, climbs.theta[:, which], climbs.value[which])
    climbs.nonsmooth[:, which] = nonsmooth
    single = nonsmooth.sum(axis=0) == 1
    chosen = single | (nonsmooth.any(axis=0) & climbs.at_rest[which])
    if not chosen.any():
        return
    which, part, nonsmooth = which[chosen], part.take(chosen), nonsmooth[:, chosen]
    rest = newton(part.holding(nonsmooth), climbs.theta[:, which])
    rest.value, rest.nonsmooth, rest.concave[:] = part.value(rest.theta), nonsmooth, False
    rest.stop[is_on_pole(part, rest.theta, rest.value)] = Stop.UNBOUNDED
    better = rest.at_rest & (rest.value >= climbs.value[which] - SETTLED)
    climbs.theta[:, which[better]] = rest.theta[:, better]
    climbs.value[which[better]] = rest.value[better]
    still = (nonsmooth_maxima(part, rest.theta, rest.value) == nonsmooth).all(axis=0)
    decided = (better & single[chosen] & still) | (rest.stop == Stop.UNBOUNDED)
    climbs.put(which[decided], rest.take(decided))
