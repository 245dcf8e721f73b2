"""A safeguarded Newton climb for a whole batch, which retires each member as it finishes."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.fitting.algebra import Step, along_axes, newton_step, turned_back
from mlesim.fitting.climbs import Batch, Climbs
from mlesim.fitting.coordinates import Coordinates
from mlesim.fitting.status import Status
from mlesim.models import Likelihood

# The decrement for each observation is the squared relative distance to the maximum. At this one
# the Hessian is taken within 1e-7 of it, and the last step, which costs no pass, leaves 1e-14.
_CONVERGED = 1e-14
# On the way to an edge, the decrement is the log-likelihood still to be gained. This much for each
# observation is of no statistical account, and still 1e4 times the rounding in a score.
_AT_EDGE = 1e-11
_FIRST_RADIUS = 1.5
_LONGEST_LOG_STEP = 16.0
_MOST_ITERATIONS = 200
_MOST_REJECTIONS = 14


@dataclass
class _Active(Batch):
    place: Ints
    rows: Ints
    lengths: Floats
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


def newton(likelihood: Likelihood, start: Floats, rows: Ints, space: Coordinates) -> Climbs:
    """Climb from `start`. What is not plainly a maximum, an edge or a spike is left unsettled."""
    done, count = Climbs.beginning(start), len(rows)
    zeros = np.zeros_like(start)
    active = _Active(
        np.arange(count), rows, space.lengths, start, done.value.copy(), zeros, zeros, zeros + 1,
        np.full(count, _FIRST_RADIUS), done.decrement.copy(), np.zeros_like(rows), ~done.concave,
    )  # fmt: skip
    for iteration in range(_MOST_ITERATIONS):
        finished = _iterate(likelihood, active, done, iteration)
        if finished.all():
            break
        if finished.any():
            active = active.take(~finished)
    return done


def _iterate(likelihood: Likelihood, active: _Active, done: Climbs, iteration: int) -> Bools:
    """Try one step, record in `done` those that finish, and return which they are."""
    space, n = Coordinates(likelihood.domains, active.lengths), likelihood.n
    trial = space.move(active.theta, active.step) if iteration else active.theta
    value, score, hessian = likelihood.derivatives(trial, space.units(trial), active.rows)
    information = -hessian
    radius = np.maximum(active.radius, 2 * np.abs(active.step).max(axis=0))
    new = _solve(likelihood, space, trial, score, information, radius, active.rows)
    accepted = _is_progress(active, value, new)
    length = np.abs(new.step).max(axis=0)

    # Rounding can hold the decrement above its goal; then it stops falling.
    floored = (new.decrement < 1e-6) & (new.decrement > active.decrement / 2) & (length < 1e-3)
    settled = accepted & ((new.decrement < _AT_EDGE * n) | floored)
    status, edge = np.full(len(value), Status.NOT_CONVERGED, dtype=np.int8), None
    finished = value == np.inf
    status[finished] = Status.NO_MLE
    if settled.any():
        converged = settled & new.concave & (floored | (new.decrement < _CONVERGED * n))
        status[converged & (length <= 0.01)] = Status.OK
        if (length[settled] > 0.01).any():
            # Toward a maximum Newton's steps collapse; toward an edge they keep their size.
            running = np.abs(new.step) > np.maximum(0.01, 0.3 * np.abs(active.newton))
            edge = np.where(running & settled & new.concave, np.sign(new.step), 0)
            status[edge.any(axis=0)] = Status.BOUNDARY
        stuck = settled & ~new.concave & (new.decrement <= active.decrement)
        finished |= stuck | (status <= Status.BOUNDARY)
    if iteration >= 8 or finished.any():
        spike = accepted & _is_needle(space, trial, value, information, n)
        status[spike] = Status.NO_MLE
        finished |= spike

    _advance(active, space, accepted, trial, value, score, new, radius, n)
    finished |= active.rejections > (_MOST_REJECTIONS if iteration else 0)
    if iteration == _MOST_ITERATIONS - 1:
        finished[:] = True
    if finished.any():
        ok = status == Status.OK
        outcome = Climbs(
            np.where(ok, space.move(active.theta, new.step), active.theta),
            active.value if iteration else np.fmax(value, -np.inf),
            status,
            np.zeros_like(trial) if edge is None else edge,
            information if ok.all() else np.where(ok, information, np.nan),
            active.decrement,
            active.concave,
        )
        done.put(active.place[finished], outcome if finished.all() else outcome.take(finished))
    return cast(Bools, finished)


def _solve(
    likelihood: Likelihood,
    space: Coordinates,
    theta: Floats,
    score: Floats,
    information: Floats,
    radius: Floats,
    rows: Ints,
) -> Step:
    size = len(theta)
    curved = information.copy()
    curved.reshape(size * size, -1)[:: size + 1] -= space.bends(theta, score)
    new = newton_step(score, curved, radius)
    if new.ill_conditioned.any():
        ill = np.flatnonzero(new.ill_conditioned & np.isfinite(new.decrement))
        axes, score, information = along_axes(
            likelihood, theta[:, ill], space.take(ill), curved[..., ill], rows[ill]
        )
        turned = newton_step(score, information, radius[ill])
        new.step[:, ill] = turned_back(axes, turned.step)
        new.decrement[ill], new.concave[ill] = turned.decrement, turned.concave
    return new


def _is_progress(active: _Active, value: Floats, new: Step) -> Bools:
    gain = value - active.value
    # Near the top a gain can drown in the value's rounding while the score still shows the way.
    nearer = new.concave & (4 * new.decrement < active.decrement) & (active.decrement < 1e-4)
    progress: Bools = (gain >= -1e-14 * np.abs(value)) | (nearer & (gain > -1e-4))
    return cast(Bools, progress & np.isfinite(value + new.decrement + new.step.sum(axis=0)))


def _is_needle(
    space: Coordinates, theta: Floats, value: Floats, information: Floats, n: int
) -> Bools:
    """Whether a peak is too narrow for floating point, as when a scale collapses onto ties."""
    # A shape or a scale meets rounding in the model's arithmetic before it meets its own.
    digits = [[64 if domain.bounded else 1] for domain in space.domains]
    narrowest = np.maximum(space.resolution(theta) * digits, 1e-60)
    needle = (np.abs(np.diagonal(information).T) * narrowest**2 > n).any(axis=0)
    # No density is below exp(-1000) at its maximum; such a point is on a cliff, not on a peak.
    return cast(Bools, np.logical_and(needle, value > -1000 * n))


def _advance(
    active: _Active,
    space: Coordinates,
    accepted: Bools,
    trial: Floats,
    value: Floats,
    score: Floats,
    new: Step,
    radius: Floats,
    n: int,
) -> None:
    """Move to the accepted points and plan their next steps; shorten the rejected steps."""
    step, boost, size = new.step, np.ones_like(new.step), np.abs(new.step)
    long = (size > np.minimum(radius, 0.1)).any(axis=0)
    if long.any():
        longest = [[_LONGEST_LOG_STEP if d.bounded else np.inf] for d in space.domains]
        limit = np.minimum(radius, longest)
        step = step / np.maximum(1, (size / limit).max(axis=0))
        # On an exponential tail each Newton step gains a factor e, so take more and more of them
        # at once, but not so many that the score sinks into its rounding.
        repeated = (size > 0.1) & (new.step * active.newton > 0.7 * active.newton**2)
        if repeated.any():
            needed = 1 + np.log(np.maximum(score * step / (_AT_EDGE * n), 1))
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
    # Only rejections since the last real gain count toward giving up.
    active.rejections = np.where(
        accepted & (value > active.value + 0.1), 0, active.rejections + ~accepted
    )
    if not accepted.all():
        active.step, active.boost = active.step / 4, np.ones_like(boost)
        active.radius = np.abs(active.step).max(axis=0)
        updates = {k: np.where(accepted, v, getattr(active, k)) for k, v in updates.items()}
    vars(active).update(updates)
