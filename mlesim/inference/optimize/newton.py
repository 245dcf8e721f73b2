"""A safeguarded Newton climb for a whole batch, which retires each member as it stops."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.algebra import Step, newton_step, turned_back
from mlesim.inference.covariance import inverse_information
from mlesim.inference.objective import MOST_ROUNDING, Objective
from mlesim.inference.optimize.optimizer_state import Batch, Codes, OptimizerState, Stop
from mlesim.inference.optimize.singularities import is_collapsed, rises_to_end_of_floats

# The decrement for each observation is the squared relative distance to the maximum. At this one
# the Hessian is taken within 1e-7 of it, and the last step, which costs no pass, leaves 1e-14.
_CONVERGED = 1e-14
# On the way to an edge, the decrement is the log-likelihood still to be gained. This much for each
# observation is of no statistical account, and still 1e4 times the rounding in a score.
_LEVEL = 1e-11
#: A decrement under this that no longer halves is rounding. It is 0.001 standard errors, squared.
_ROUNDING_FLOOR = 1e-6
#: Toward a maximum Newton's steps collapse, and toward an edge they stay near 1.
COLLAPSED_STEP = 0.01
#: A maximum is clear if no standard error is over 10 free units, which is a factor of 20,000.
_LARGEST_CLEAR_VARIANCE = 10.0**2

_FIRST_RADIUS = 1.5
#: A factor of 9e6 in one step. Finite differences, which rounding misleads sooner, get one of 20.
_LONGEST_LOG_STEP, _LONGEST_DIFFERENCED_STEP = 16.0, 3.0
#: A step this long that repeats this share of the last one is on an exponential tail.
_LONG_STEP, _REPEATED_SHARE = 0.1, 0.7
#: Each rejection quarters the step, so these leave 4e-9 of it. A real gain resets the count.
_MOST_REJECTIONS, _REAL_GAIN = 14, 0.1
#: A climb that needs more is crawling along a curved ridge, which a profile follows better.
MOST_ITERATIONS = 60
#: From a point predicted along a profile, a climb that needs more than this is lost.
MOST_CORRECTIONS = 16
#: With its radius doubling, a climb needs this many to narrow a peak to the last digit.
_FIRST_COLLAPSE = 6
#: And it needs more than this many to reach the end of floating point.
_FIRST_END_OF_FLOATS = 12


@dataclass
class _Active(Batch):
    place: Ints
    theta: Floats
    value: Floats
    #: The step to try next, and Newton's own, before it was shortened or lengthened.
    step: Floats
    newton: Floats
    boost: Floats
    radius: Floats
    decrement: Floats
    rejections: Ints
    concave: Bools


def newton(
    objective: Objective, start: Floats, iterations: int = MOST_ITERATIONS
) -> OptimizerState:
    """Climb from `start`. The searches stop as CONVERGED, LEVEL, UNFINISHED or UNBOUNDED."""
    done, count, whole = OptimizerState.beginning(start), start.shape[1], objective
    information, zeros = done.covariance, np.zeros_like(start)
    active = _Active(
        np.arange(count), start, done.value.copy(), zeros, zeros, zeros + 1,
        np.full(count, _FIRST_RADIUS), done.shortfall.copy(), np.zeros(count, dtype=np.int64),
        ~done.concave,
    )  # fmt: skip
    for iteration in range(iterations if count else 0):
        stop, new, curvature = _iterate(objective, active, iteration)
        finished = stop != Stop.UNFINISHED
        finished |= active.rejections > (_MOST_REJECTIONS if iteration else 0)
        finished |= iteration == iterations - 1
        if not finished.any():
            continue
        converged, which = stop == Stop.CONVERGED, np.flatnonzero(finished)
        theta = np.where(converged, objective.space.move(active.theta, new.step), active.theta)
        place = active.place[which]
        done.theta[:, place], information[..., place] = theta[:, which], curvature[..., which]
        done.value[place], done.stop[place] = active.value[which], stop[which]
        done.shortfall[place], done.concave[place] = active.decrement[which], active.concave[which]
        level = (stop == Stop.LEVEL) & new.concave
        if level.any():
            done.heading[:, active.place[level]] = new.step[:, level]
        if len(which) == len(finished):
            break
        going = np.flatnonzero(~finished)
        active, objective = active.take(going), objective.take(going)

    converged = done.stop == Stop.CONVERGED
    information[..., ~converged] = np.nan
    done.covariance = inverse_information(whole, done.theta, information)
    clear = np.diagonal(done.covariance).max(axis=1) < _LARGEST_CLEAR_VARIANCE
    done.stop[converged & ~clear], done.covariance[..., ~clear] = Stop.LEVEL, np.nan
    return done


def _iterate(objective: Objective, active: _Active, iteration: int) -> tuple[Codes, Step, Floats]:
    """Try one step. Returns why each search stops, and the trial's next step and information."""
    space, n = objective.space, objective.likelihood.total
    trial = space.move(active.theta, active.step) if iteration else active.theta
    value, score, hessian = objective.derivatives(trial)
    information = -hessian
    radius = np.maximum(active.radius, 2 * np.abs(active.step).max(axis=0))
    new = _solve(objective, trial, score, information, radius)
    accepted = _is_progress(active, value, new)
    length = np.abs(new.step).max(axis=0)
    collapsed = length <= COLLAPSED_STEP

    stop = np.full(len(value), Stop.UNFINISHED, dtype=np.int8)
    floored = (new.decrement < _ROUNDING_FLOOR) & (new.decrement > active.decrement / 2) & collapsed
    level = accepted & ((new.decrement < _level(n)) | floored)
    if level.any():
        # Where it is convex, a decrement that grows shows a way off the level ground.
        running = length > np.maximum(COLLAPSED_STEP, np.abs(active.newton).max(axis=0) / 3)
        stays = np.where(new.concave, running & (iteration > 0), new.decrement <= active.decrement)
        stop[level & stays] = Stop.LEVEL
        converged = new.concave & collapsed & (floored | (new.decrement < _CONVERGED * n))
        stop[level & converged] = Stop.CONVERGED
    if iteration >= _FIRST_COLLAPSE or level.any():
        stop[accepted & is_collapsed(objective, trial, value, information)] = Stop.UNBOUNDED
    if iteration >= _FIRST_END_OF_FLOATS:
        stop[accepted & rises_to_end_of_floats(objective, trial, score, information)] = (
            Stop.UNBOUNDED
        )

    _advance(objective, active, accepted, trial, value, score, new, radius)
    if not iteration:  # A start without derivatives still has a value.
        active.value = np.fmax(value, -np.inf)
    return stop, new, information


def _level(n: float) -> float:
    return min(_LEVEL * n, _ROUNDING_FLOOR)


def _solve(
    objective: Objective, theta: Floats, score: Floats, information: Floats, radius: Floats
) -> Step:
    size = len(theta)
    curved = information.copy()
    curved.reshape(size * size, -1)[:: size + 1] -= objective.space.bends(theta, score)
    new = newton_step(score, curved, radius)
    if new.ill_conditioned.any():
        ill = np.flatnonzero(new.ill_conditioned & np.isfinite(new.decrement))
        part = objective.take(ill)
        axes, score, information = part.along_axes(theta[:, ill], curved[..., ill])
        turned = newton_step(score, information, radius[ill])
        new.step[:, ill] = turned_back(axes, turned.step) * part.free
        new.decrement[ill], new.concave[ill] = turned.decrement, turned.concave
    return new


def _is_progress(active: _Active, value: Floats, new: Step) -> Bools:
    gain = value - active.value
    # Near the top a gain can drown in the value's rounding while the score still shows the way.
    nearer = new.concave & (4 * new.decrement < active.decrement)
    drowned = nearer & (active.decrement < MOST_ROUNDING) & (gain > -MOST_ROUNDING)
    progress: Bools = (gain >= -64 * np.spacing(np.abs(value))) | drowned
    return cast(Bools, progress & np.isfinite(value + new.decrement + new.step.sum(axis=0)))


def _advance(
    objective: Objective,
    active: _Active,
    accepted: Bools,
    trial: Floats,
    value: Floats,
    score: Floats,
    new: Step,
    radius: Floats,
) -> None:
    """Move to the accepted points and plan their next steps; shorten the rejected steps."""
    step, boost, size = new.step, np.ones_like(new.step), np.abs(new.step)
    long = (size > np.minimum(radius, _LONG_STEP)).any(axis=0)
    if long.any():
        likelihood = objective.likelihood
        longest = _LONGEST_LOG_STEP if likelihood.analytic else _LONGEST_DIFFERENCED_STEP
        limit = np.minimum(radius, np.where(objective.space.bounded, longest, np.inf))
        step = step / np.maximum(1, (size / limit).max(axis=0))
        # On an exponential tail each Newton step gains a factor e, so take more and more of them
        # at once, but not so many that the score sinks into its rounding.
        repeated = size > _LONG_STEP
        repeated &= new.step * active.newton > _REPEATED_SHARE * active.newton**2
        if repeated.any():
            needed = 1 + np.log(np.maximum(score * step / _level(likelihood.total), 1))
            boost = np.where(repeated, np.minimum(2 * active.boost, needed), 1)
        step = np.where(long, np.clip(step * boost, -limit, limit), new.step)
    updates = {
        "theta": trial,
        "value": value,
        "step": step,
        "newton": new.step,
        "boost": boost,
        "radius": radius,
        "decrement": new.decrement,
    }
    active.concave = active.concave & new.concave
    active.rejections = np.where(
        accepted & (value > active.value + _REAL_GAIN), 0, active.rejections + ~accepted
    )
    if not accepted.all():
        active.step, active.boost = active.step / 4, np.ones_like(boost)
        active.radius = np.abs(active.step).max(axis=0)
        updates = {k: np.where(accepted, v, getattr(active, k)) for k, v in updates.items()}
    vars(active).update(updates)
